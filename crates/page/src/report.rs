//! The page of a simulation or a node.

use std::cmp::Reverse;

use fairlane_report::{Bottleneck, QUANTILES, Report, Summary, Tenant, count, duration, percent};

use crate::{Axis, Chart, MOST_SERIES, Page, Point, Series, Style, Verdict};

/// Windows are joined until there are no more.
const MOST_WINDOWS: usize = 256;
/// With more of a stack, the other tenants would leave no room for those that have colours.
const DROWNED: f64 = 0.8;
/// A backlogged tenant with less of its promised share is worth a word.
const SHORT: f64 = 0.9;

type Named<'a> = (&'a String, &'a Tenant);

fn is_short(tenant: &Tenant) -> bool {
    tenant.bottleneck == Bottleneck::Share && tenant.share.used < SHORT * tenant.share.promised
}

fn verdict(report: &Report, ranked: &[Named]) -> Verdict {
    let tested = ranked.iter().filter(|it| !it.1.expectations.is_empty()).count() as u64;
    let missed = ranked.iter().filter(|it| it.1.has_missed()).count() as u64;
    let is_notable = |it: &Tenant| it.has_missed() || is_short(it) || it.packets.dropped > 0 || !it.events.is_empty();
    let of_tenants = ranked.iter().filter(|it| is_notable(it.1)).map(|&(name, tenant)| {
        let opening = if is_short(tenant) { "got less than its share" } else { "had drops or faults" };
        (name.clone(), tenant.miss().unwrap_or_else(|| format!("{opening}. {}", tenant.cause())))
    });
    let of_chains = report.chains.iter().filter_map(|(name, chain)| {
        let (failed, all) = (chain.requests.by_class()[2], count(chain.requests.offered));
        (failed > 0)
            .then(|| (name.clone(), format!("answered {} of {all} requests with a server's error.", count(failed))))
    });
    let warnings = report.warnings.iter().map(|warning| ("Warning:".into(), warning.clone()));
    let headline = match (missed, tested) {
        (_, 0) => "No tenant has an `expect`, so no promise was put to the test.".into(),
        (0, _) => "Every promise was kept.".into(),
        (1, _) => "1 tenant missed a promise.".into(),
        _ => format!("{} tenants missed a promise.", count(missed)),
    };
    Verdict {
        is_good: (tested > 0).then_some(missed == 0),
        headline,
        reasons: of_tenants.chain(of_chains).chain(warnings).collect(),
    }
}

/// The tenants that have a colour in the charts, and the others.
struct Charts<'a> {
    report: &'a Report,
    featured: Vec<Named<'a>>,
    others: Vec<Named<'a>>,
}

/// Where a quantile goes on an axis that gives each further nine the same room.
fn nines(quantile: f64) -> f64 {
    -(1.0 - quantile).log10()
}

fn coarse_latency(summary: &Summary) -> Vec<(f64, u64)> {
    let known = [(0.0, summary.min), (0.5, summary.p50), (0.99, summary.p99), (0.999, summary.p999)];
    known.into_iter().filter(|_| summary.max > 0).collect()
}

fn latency(title: &str, all: impl Iterator<Item = (String, Vec<(f64, u64)>)>) -> Chart {
    let marks = [0.0, 0.5, 0.9, 0.99, 0.999, 0.9999].into_iter().zip(["0", "50", "90", "99", "99.9", "99.99"]);
    let series = all.take(MOST_SERIES).enumerate().map(|(colour, (name, points))| {
        Series::new(&name, colour, points.into_iter().map(|(quantile, ns)| (nines(quantile), ns as f64 / 1e3)))
    });
    Chart {
        title: title.into(),
        style: Style::Lines,
        x: Axis::Marks("percentile".into(), marks.map(|(quantile, name)| (nines(quantile), name.into())).collect()),
        y: Axis::Logarithmic("µs".into()),
        series: series.collect(),
    }
}

fn bars<const N: usize>(
    title: &str,
    unit: &str,
    names: [&str; N],
    rows: impl Iterator<Item = (String, [f64; N])>,
) -> Chart {
    let (labels, values): (Vec<_>, Vec<_>) = rows.unzip();
    let series = |(index, name)| {
        let points = (0..).map(f64::from).zip(values.iter().map(|row: &[f64; N]| row[index]));
        Series::new(name, if index == 0 { 0 } else { MOST_SERIES }, points)
    };
    let series = names.into_iter().enumerate().map(series).collect();
    Chart {
        title: title.into(),
        style: Style::Bars,
        x: Axis::Names(String::new(), labels),
        y: Axis::Linear(unit.into()),
        series,
    }
}

impl Charts<'_> {
    fn all(&self) -> impl Iterator<Item = &Tenant> {
        self.featured.iter().chain(&self.others).map(|it| it.1)
    }

    /// `value` is given a tenant, some of its windows, and their nanoseconds. A stack adds the others up, and lines
    /// show the highest of them.
    fn over_time(
        &self,
        title: &str,
        unit: &str,
        style: Style,
        value: impl Fn(&Tenant, std::ops::Range<usize>, f64) -> f64,
    ) -> Chart {
        let Report { duration_ns, timeline, .. } = *self.report;
        let windows = self.all().map(|tenant| tenant.timeline.completed.len()).max().unwrap_or(0);
        let (step, (factor, time_unit)) = (
            windows.div_ceil(MOST_WINDOWS).max(1),
            match duration_ns {
                ..2_000_000 => (1e3, "µs"),
                2_000_000..2_000_000_000 => (1e6, "ms"),
                _ => (1e9, "s"),
            },
        );
        let series = |name: &str, colour, tenants: &[Named]| {
            let points = (0..windows).step_by(step).flat_map(|first| {
                let own = first..windows.min(first + step);
                let [from, to] = [own.start, own.end].map(|at| duration_ns.min(at as u64 * timeline.window_ns) as f64);
                let each = tenants.iter().map(|it| value(it.1, own.clone(), (to - from).max(1.0)));
                let y = if style == Style::Stack { each.sum() } else { each.fold(0.0, f64::max) };
                [(from / factor, y), (to / factor, y)]
            });
            Series::new(name, colour, points)
        };
        let each = self.featured.iter().enumerate().map(|(colour, it)| series(it.0, colour, &[*it]));
        let name = format!(
            "{}{} others",
            if style == Style::Stack { "" } else { "most of " },
            count(self.others.len() as u64)
        );
        let mut all =
            Vec::from_iter(each.chain((!self.others.is_empty()).then(|| series(&name, MOST_SERIES, &self.others))));
        let sums = Vec::from_iter(all.iter().map(|series| series.points.iter().map(|point| point.y).sum::<f64>()));
        let (total, mut title) = (sums.iter().sum::<f64>(), title.to_owned());
        if total == 0.0 {
            all.clear();
        } else if style == Style::Stack && sums.get(MOST_SERIES).is_some_and(|others| *others > DROWNED * total) {
            title += &format!(", without the other tenants' {}", percent(sums[MOST_SERIES] / total));
            all.pop();
        }
        Chart { title, style, x: Axis::Linear(format!("time, {time_unit}")), y: Axis::Linear(unit.into()), series: all }
    }

    /// A line through all tenants, if some are not featured.
    fn ranking(&self, title: &str, y: Axis, value: impl Fn(&Tenant) -> f64) -> Chart {
        let mut values = Vec::from_iter(self.all().filter(|_| !self.others.is_empty()).map(value));
        values.sort_by(|one, other| other.total_cmp(one));
        let points = (1..).map(f64::from).zip(values).map(Point::from);
        let x = Axis::Linear("tenants, from the highest".into());
        Chart { title: title.into(), style: Style::Lines, x, y, series: vec![Series::new("", 0, points)] }
    }

    fn shares(&self) -> [Chart; 5] {
        let sum = |values: &[u64]| values.iter().sum::<u64>() as f64;
        let cycles_a_ns =
            f64::from(self.report.cores) * self.report.cycles as f64 / self.report.duration_ns.max(1) as f64;
        let promised = self
            .featured
            .iter()
            .map(|(name, it)| (name.to_string(), [it.share.used, it.share.promised].map(|it| 100.0 * it)));
        [
            self.over_time("Cores", "% of the cores", Style::Stack, |it, windows, ns| {
                100.0 * sum(&it.timeline.core_cycles[windows]) / ns / cycles_a_ns
            }),
            self.over_time("Packets completed", "Mpps", Style::Stack, |it, windows, ns| {
                1e3 * sum(&it.timeline.completed[windows]) / ns
            }),
            self.over_time("Egress", "Gbit/s", Style::Stack, |it, windows, ns| {
                8.0 * sum(&it.timeline.egress_bytes[windows]) / ns
            }),
            bars("Cores used and promised", "% of the cores", ["used", "promised"], promised),
            self.ranking("Cores used over cores promised, for all tenants", Axis::Linear("ratio".into()), |it| {
                it.share.used / it.share.promised
            }),
        ]
    }

    fn latencies(&self) -> [Chart; 4] {
        let of_packets = self.featured.iter().map(|(name, tenant)| {
            (name.to_string(), QUANTILES.into_iter().zip(tenant.latency_quantiles_ns.iter().copied()).collect())
        });
        let of_requests = self.requests().into_iter().map(|(name, it)| (name, coarse_latency(&it.latency_ns)));
        let of_chains =
            self.report.chains.iter().map(|(name, chain)| (name.clone(), coarse_latency(&chain.latency_ns)));
        [
            latency("Latency of packets", of_packets),
            self.ranking("p99 of all tenants", Axis::Logarithmic("µs".into()), |it| it.latency_ns.p99 as f64 / 1e3),
            latency("Latency of requests to accelerators", of_requests),
            latency("Latency of HTTP requests", of_chains),
        ]
    }

    /// Those of tenants that missed a promise come first, and then the largest.
    fn requests(&self) -> Vec<(String, &fairlane_report::Accelerator)> {
        let mut all = Vec::from_iter(self.report.tenants.iter().flat_map(|(name, tenant)| {
            tenant.accelerators.iter().map(move |(at, used)| (!tenant.has_missed(), format!("{name} at {at}"), used))
        }));
        all.sort_by_key(|it| (it.0, Reverse(it.2.bytes_in)));
        all.into_iter().take(MOST_SERIES).map(|it| (it.1, it.2)).collect()
    }

    fn bottlenecks(&self) -> [Chart; 4] {
        let queues =
            self.over_time("Queues", "% of the tenant's buffer, at its fullest", Style::Lines, |it, windows, _| {
                100.0 * it.timeline.buffer_bytes[windows].iter().copied().fold(0, u64::max) as f64
                    / it.memory.packet_buffer.max(1) as f64
            });
        let mut counts = std::collections::BTreeMap::new();
        self.all().for_each(|tenant| *counts.entry(tenant.bottleneck.name()).or_insert(0.0) += 1.0);
        let busy = self.report.busy.iter().flat_map(|busy| busy.used()).take(2 * MOST_SERIES);
        [
            queues,
            bars(
                "Tenants by their bottleneck",
                "tenants",
                [""],
                counts.into_iter().map(|(name, count)| (name.into(), [count])),
            ),
            bars(
                "Accelerators and links",
                "% of the time in use",
                [""],
                busy.map(|(name, part)| (name.into(), [100.0 * part])),
            ),
            bars(
                "Requests to accelerators",
                "Gbit/s of input",
                [""],
                self.requests().into_iter().map(|(name, it)| (name, [it.gbps])),
            ),
        ]
    }
}

fn row(&(name, tenant): &Named) -> Vec<String> {
    let verdict = if tenant.has_missed() {
        "MISSED"
    } else if tenant.expectations.is_empty() {
        ""
    } else {
        "met"
    };
    [vec![name.clone(), verdict.into()], tenant.figures(), vec![tenant.bottleneck.to_string()]].concat()
}

/// The page of `report`, whose scenario is called `title`.
pub fn of_report(title: &str, report: &Report) -> String {
    let mut ranked = Vec::from_iter(&report.tenants);
    ranked.sort_by_key(|(_, it)| {
        (!it.has_missed(), !is_short(it), it.events.is_empty(), it.packets.dropped == 0, Reverse(it.core_cycles))
    });
    let (cores, offered) = (if report.live { "workers" } else { "cores" }, count(report.offered.packets));
    let origin = format!(
        "{} {}. Tenants: {}; {cores}: {}; packets offered: {offered}.",
        report.verb(),
        duration(report.duration_ns),
        count(
            (report.tenants.len() + report.chains.keys().filter(|name| !report.tenants.contains_key(*name)).count())
                as u64
        ),
        report.cores
    );
    let mut page = Page::new(title, &origin, &verdict(report, &ranked));

    ranked.retain(|it| !it.1.is_without_kernel);
    let (featured, others) = ranked.split_at(ranked.len().min(MOST_SERIES));
    let mut charts = Charts { report, featured: featured.into(), others: others.into() };
    charts.featured.sort_by_key(|it| report.tenants.get_index_of(it.0));
    if !ranked.is_empty() {
        page.heading("Shares");
        if !others.is_empty() {
            page.note(
                "Ten tenants have colours: first those that missed a promise or lost packets, and then the largest.",
            );
        }
        page.charts(charts.shares());
    }
    page.heading("Latency");
    page.charts(charts.latencies());
    if !report.tenants.is_empty() {
        page.heading("Queues and bottlenecks");
        page.charts(charts.bottlenecks());
        let kinds =
            std::collections::BTreeMap::from_iter(ranked.iter().map(|it| (it.1.bottleneck.name(), it.1.bottleneck)));
        page.note(
            &Vec::from_iter(kinds.iter().map(|(name, it)| format!("A tenant with \"{name}\" {}.", it.meaning())))
                .join(" "),
        );
    }
    page.heading("Tenants");
    let headings = [&["<tenant", "<expect"][..], &Tenant::HEADINGS, &["<bottleneck"]].concat();
    if !ranked.is_empty() {
        page.table(&headings, ranked.iter().map(row));
    }
    page.listing(
        "All that the command prints, with accelerators, functions, ports and kernels' output",
        &report.to_string(),
    );
    page.finish()
}
