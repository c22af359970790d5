//! `[[traffic]]` that names an `accelerator`.

use std::collections::HashMap;

use crate::fields::Fields;
use crate::source::{Known, Reader, arrivals, extent, payload};
use crate::tenant::Names;
use crate::units::{Rate, Time};
use crate::{Arrivals, Error, Payload, Place, Result, Run, Side, Size};

const MAX_SOURCES: usize = 4096;

/// One tenant's requests to one target, which pass by its kernel if it has one.
#[derive(Clone, Debug)]
pub struct RequestSource {
    /// Of its table.
    pub place: Place,
    /// Whose they are.
    pub requester: usize,
    /// What they ask.
    pub target: usize,
    /// Where their input comes from. This and `to` are the same for all of a tenant's sources to one target.
    pub from: Side,
    /// Where their output goes.
    pub to: Side,
    /// Of their input.
    pub size: Size,
    /// Without one, there are as many as are taken.
    pub rate: Option<Rate>,
    /// Their spacing at that rate.
    pub arrivals: Arrivals,
    /// Their input, where it is real.
    pub payload: Payload,
    /// Of the first.
    pub start: Time,
    /// None is due from then on.
    pub stop: Option<Time>,
    /// The most that it makes.
    pub requests: Option<u64>,
}

impl RequestSource {
    /// The largest request.
    pub const MAX_BYTES: u32 = 1 << 24;

    pub(crate) fn check_all(sources: &[Self], known: Known) -> Result<()> {
        let mut firsts = HashMap::new();
        for source in sources {
            let first = *firsts.entry((source.requester, source.target)).or_insert(source);
            if (first.from, first.to) != (source.from, source.to) {
                let tenant = known.requesters[source.requester].name.escape_debug();
                let target = known.targets[source.target].name.escape_debug();
                return Err(Error::new(format!("requests of \"{tenant}\" to \"{target}\" go two different ways"))
                    .at(&first.place, "")
                    .at(&source.place, "")
                    .remedy(format!(
                        "a promise is for one way: give the other a name, as in `accelerators.back.stages = [\"{target}\"]`"
                    )));
            }
        }
        Ok(())
    }
}

impl Reader<'_> {
    pub(crate) fn requests(&mut self, fields: &mut Fields, run: &Run) -> Result<()> {
        let (Known { tenants, requesters, accelerators, targets }, place) = (self.known, &fields.node.place);
        let refuse = |place: &Place, cause: &str, remedy: &str| Err(Error::new(cause).at(place, "").remedy(remedy));
        fields.refuse_any(&["pcap", "loops", "split", "flows", "message_packets"], "remove it, or `accelerator`")?;
        let name: String = fields.or("accelerator", String::new())?;
        let names = Names::new("accelerator", targets.iter().map(|target| target.name.as_str()));
        let target = names.find(&name, fields.place("accelerator")).map_err(|error| match targets {
            [] => error.remedy("declare it, as `[accelerators.NAME]` with a `kind`"),
            _ => error,
        })?;
        let named = fields.get("tenant")?.map(|name: String| self.names.find(&name, fields.place("tenant")));
        let chosen = named.transpose()?.map_or(0..requesters.len(), |one| one..one + 1);
        let (start, stop, requests) = extent(fields, run.duration.is_some())?;
        let (from, to) = (fields.or("from", Side::Host)?, fields.or("to", Side::Host)?);
        let (size, rate) = (self.size(fields)?, fields.get("rate")?);
        let arrivals = match rate {
            Some(_) => arrivals(fields)?,
            None => fields.refuse_any(&["arrivals"], "give this traffic a `rate`").map(|()| Arrivals::Even)?,
        };
        let payload = payload(fields, &mut self.files)?;
        if chosen.is_empty() {
            return refuse(place, "these requests have no tenant", "add `[tenants.NAME]`");
        } else if matches!(payload, Payload::Requests(_)) {
            return refuse(fields.place("payload"), "these requests are for memcached", "choose another `payload`");
        } else if [from, to].contains(&Side::Wire) && accelerators[targets[target].stages[0]].kind.is_dma() {
            return refuse(place, "`dma-read` and `dma-write` do not use the wire", "remove `from` and `to`");
        } else if self.request_sources.len() + chosen.len() > MAX_SOURCES {
            let cause = format!("there are too many sources of requests: the limit is {MAX_SOURCES}");
            return refuse(place, &cause, "merge some, with a distribution of sizes");
        }
        self.request_sources.extend(chosen.map(|requester| {
            let (join, leave) = tenants.get(requester).map_or((Time(0), None), |tenant| (tenant.join, tenant.leave));
            RequestSource {
                place: place.clone(),
                requester,
                target,
                from,
                to,
                size: size.clone(),
                rate,
                arrivals,
                payload: payload.clone(),
                start: start.max(join),
                stop: stop.into_iter().chain(leave).min(),
                requests,
            }
        }));
        Ok(())
    }
}
