//! Answers a request, as far as its socket allows. Everything that comes over a tenant's socket is hostile.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fairlane_cluster::{Binary, Stored};
use fairlane_kernel::Sizes;
use fairlane_kernel::layout::{Region, SCRATCHPADS};
use fairlane_report::Report;
use fairlane_scenario::units::Bytes;
use fairlane_scenario::{Error, Purpose, Result, Scenario, Written};
use fairlane_shm::queues::{Opening, Refusal};
use serde::Serialize;
use serde_json::{Value, json};

use super::doors::{Connection, Guard, Role, locked};
use super::kernels::{load, unpack};
use super::protocol::{Answer, Area, MAX_TRANSFER_BYTES, Request};
use crate::service::{OPERATORS_GAP, Service, Shared, TENANTS_GAP};
use crate::socket;

/// The longest request: of a tenant, whose kernel can have half as many bytes; and of the operator.
const MAX_TENANT_BYTES: u64 = 8 << 20;
const MAX_OPERATOR_BYTES: u64 = 1 << 30;
/// The most commas and brackets in a tenant's request. Each value takes far more memory than its text.
const MAX_TENANT_MARKS: usize = 256;
/// Between a tenant's kernels, since each interrupts the workers.
const SWAPS_GAP: Duration = Duration::from_secs(1);
/// Likewise between the clients that it opens.
const OPENINGS_GAP: Duration = Duration::from_millis(4);

/// Waits until `gap` after the `last` time, which is then now.
fn keep_gap(last: &mut Option<Instant>, gap: Duration) {
    std::thread::sleep(last.map_or(Duration::ZERO, |last| gap.saturating_sub(last.elapsed())));
    *last = Some(Instant::now());
}

pub(super) fn check_caller(connection: &Connection, role: &Role) -> Result<()> {
    let is_allowed = socket::peer(&connection.socket).is_ok_and(|caller| match role {
        Role::Operator { .. } => socket::is_owner(caller),
        Role::Tenant { user, .. } => socket::is_owner(caller) || *user == Some(caller),
        Role::Metrics | Role::Closed => false,
    });
    let refusal = || Error::new("this socket is not yours").remedy("run this as the user that it is for, or as root");
    if is_allowed { Ok(()) } else { Err(refusal()) }
}

fn send(connection: &mut Connection, answer: &Answer<impl Serialize>) -> io::Result<()> {
    connection.renew();
    let mut out = BufWriter::with_capacity(1 << 16, connection);
    serde_json::to_writer(&mut out, answer)?;
    out.write_all(b"\n").and_then(|()| out.flush())
}

pub(super) fn refuse(connection: &mut Connection, error: Error) {
    send(connection, &Answer::<Value>::from(error)).ok();
}

pub(super) fn attend(mut connection: Connection, guard: &Guard, service: &Shared) -> io::Result<()> {
    let role = guard.role();
    let is_operator = matches!(role, Role::Operator { .. });
    let most_bytes = if is_operator { MAX_OPERATOR_BYTES } else { MAX_TENANT_BYTES };
    let mut line = Vec::new();
    BufReader::new((&mut connection).take(most_bytes)).read_until(b'\n', &mut line)?;
    if line.starts_with(Opening::MAGIC) {
        return Caller { connection, guard, role, service }.open_queues(&line);
    } else if !is_operator && line.iter().filter(|byte| b",[{".contains(byte)).nth(MAX_TENANT_MARKS).is_some() {
        refuse(&mut connection, not_a_tenants());
        return Ok(());
    }
    let request = serde_json::from_slice(&line).map_err(|cause| match line.len() as u64 == most_bytes {
        true => Error::new(format!("a request here has under {}", Bytes(most_bytes)))
            .remedy("a kernel takes twice its size: strip its debugging information"),
        false => Error::new(format!("the request makes no sense: {cause}"))
            .remedy("use the node's own version of `fairlane ctl`"),
    });
    drop(line);
    let mut caller = Caller { connection, guard, role, service };
    request.and_then(|request| caller.answer(request)).unwrap_or_else(|error| {
        refuse(&mut caller.connection, error);
        Ok(())
    })
}

struct Caller<'a> {
    connection: Connection,
    guard: &'a Guard,
    /// As it was when the caller was let in.
    role: Role,
    service: &'a Shared,
}

impl Caller<'_> {
    /// Sockets change hands while the service is held, so this is asked with it held, or after the fact.
    fn check_role(&self) -> Result<()> {
        check_caller(&self.connection, &if self.guard.role() == self.role { self.role.clone() } else { Role::Closed })
    }

    /// The node, and the tenant that is meant.
    fn tenant(&self, service: &Service, named: Option<&str>) -> Result<(usize, usize)> {
        self.check_role()?;
        match &self.role {
            Role::Tenant { node, name, .. } if named.is_none_or(|named| named == name) => {
                Ok((*node, service.tenant(Some(name))?))
            }
            Role::Operator { node } => Ok((*node, service.tenant(named)?)),
            _ => Err(not_a_tenants()),
        }
    }

    fn resident(&self, named: Option<&str>) -> Result<(crate::generation::Resident, Sizes)> {
        let service = self.service.lock();
        self.tenant(&service, named).and_then(|(node, tenant)| service.resident(node, tenant))
    }

    fn report(&self) -> Result<Arc<Report>> {
        let is_tenant = matches!(self.role, Role::Tenant { .. });
        let report = self.service.report(if is_tenant { TENANTS_GAP } else { OPERATORS_GAP })?;
        self.check_role()?;
        Ok(if let Role::Tenant { name, .. } = &self.role { Arc::new(report.of_tenant(name)) } else { report })
    }

    fn open_queues(&self, message: &[u8]) -> io::Result<()> {
        keep_gap(&mut locked(&self.guard.opened_at), OPENINGS_GAP);
        let refusal = || (Refusal::Refused, "queues are opened at a tenant's own `socket`".into());
        let files = match &self.role {
            Role::Tenant { node, name, .. } => self.service.reception.admit((*node, name), message, false),
            _ => Err(refusal()),
        };
        Opening::answer(&self.connection.socket, self.check_role().map_err(|_| refusal()).and(files))
    }

    fn answer(&mut self, request: Request) -> Result<io::Result<()>> {
        let value = match request {
            Request::Status => return self.report().map(|report| send(&mut self.connection, &Answer::Ok(&*report))),
            Request::Table => self.report()?.to_string().into(),
            Request::Apply { .. } if !matches!(self.role, Role::Operator { .. }) => return Err(not_a_tenants()),
            Request::Apply { path, text, settings, kernels, kernel_of } => {
                self.apply(Written { path, text, settings }, kernels, kernel_of).map(|outcome| json!(outcome))?
            }
            Request::Kernel { tenant, binary } => self.swap(tenant.as_deref(), binary)?,
            Request::Read { tenant, memory, offset, size } => {
                let (resident, sizes) = self.resident(tenant.as_deref())?;
                let left = room(memory, sizes, offset, 0)?;
                let mut bytes = vec![0; size.min(left).min(MAX_TRANSFER_BYTES) as usize];
                for (region, at, part) in parts(memory, sizes, offset, bytes.len()) {
                    resident.memory.read(region, at, &mut bytes[part]);
                }
                json!(Binary(bytes))
            }
            Request::Write { tenant, memory, offset, size, bytes: Binary(bytes) } => {
                let (resident, sizes) = self.resident(tenant.as_deref())?;
                room(memory, sizes, offset, size.max(bytes.len() as u64))?;
                parts(memory, sizes, offset, bytes.len())
                    .for_each(|(region, at, part)| resident.memory.write(region, at, &bytes[part]));
                Value::Null
            }
            Request::Attach { tenant } => {
                let host = self.resident(tenant.as_deref())?.0.host;
                return Ok(fairlane_shm::send_with(&self.connection.socket, b"{\"ok\":null}\n", &[host.file()]));
            }
        };
        Ok(send(&mut self.connection, &Answer::Ok(value)))
    }

    fn apply(&self, written: Written, kernels: Vec<Binary>, kernel_of: Vec<usize>) -> Result<(String, Vec<String>)> {
        let membership = self.service.lock().membership.clone();
        if let Some(membership) = membership {
            let stored = Stored::new(written.clone(), kernels, kernel_of);
            return self.service.apply_to_cluster(&membership, &written, stored);
        }
        let scenario = Scenario::parse(&written.text, &written.path, &written.settings, Purpose::Serve)?;
        let each = unpack(&kernels, &kernel_of, &scenario)?;
        let (changes, warnings) = self.service.lock().apply(scenario, each)?;
        Ok((changes, [warnings, self.service.settle()].concat()))
    }

    fn swap(&self, named: Option<&str>, binary: Binary) -> Result<Value> {
        let (kernel, is_its_own) = (load(binary)?, matches!(self.role, Role::Tenant { .. }));
        let mut last = locked(&self.guard.swapped_at);
        if is_its_own {
            keep_gap(&mut last, SWAPS_GAP);
        }
        let swap = || {
            let mut service = self.service.lock();
            let tenant = self.tenant(&service, named)?.1;
            let alone = "the kernel is for this node alone: only `apply` reaches the whole cluster";
            service.swap(tenant, kernel, is_its_own)?;
            Ok(Value::from_iter(service.membership.as_ref().map(|_| alone)))
        };
        // A message would quote the scenario, which is the operator's.
        if is_its_own { self.service.in_turn(swap).map_err(Error::without_places) } else { swap() }
    }
}

fn not_a_tenants() -> Error {
    Error::new("a tenant's socket reaches that tenant alone").remedy("use the node's `control` socket")
}

/// The bytes from `offset` to the end of the memory, if there are `needed`.
fn room(area: Area, sizes: Sizes, offset: u64, needed: u64) -> Result<u64> {
    let whole = match area {
        Area::L1 => SCRATCHPADS as u64 * u64::from(sizes.scratchpad),
        Area::L2 => sizes.handler.into(),
        Area::Dram => sizes.dram.into(),
        Area::Host => sizes.host,
    };
    whole.checked_sub(offset).filter(|&left| left >= needed).ok_or_else(|| {
        Error::new(format!("this memory has {whole} bytes, and that would take {}", offset.saturating_add(needed)))
            .remedy("lower `--offset`, or copy less")
    })
}

/// Where `len` bytes from `offset` lie: for each part, its region, its place there and its place among those bytes.
fn parts(
    area: Area,
    sizes: Sizes,
    offset: u64,
    len: usize,
) -> impl Iterator<Item = (Option<Region>, u64, std::ops::Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (at, left, each) =
            (offset + done as u64, len.checked_sub(done).filter(|&left| left > 0)?, u64::from(sizes.scratchpad));
        let (region, at, bytes) = match area {
            Area::L1 => (Some(Region::Scratchpad((at / each) as u8)), at % each, left.min((each - at % each) as usize)),
            Area::L2 => (Some(Region::Handler), at, left),
            Area::Dram => (Some(Region::Dram), at, left),
            Area::Host => (None, at, left),
        };
        done += bytes;
        Some((region, at, done - bytes..done))
    })
}
