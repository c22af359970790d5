//! The report, for Prometheus.

use std::io::{self, Read, Write};

use fairlane_report::{Port, Report, Tenant};
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType, Quantile, Summary};
use prometheus::{TEXT_FORMAT, TextEncoder};

use super::doors::Connection;
use crate::service::{OPERATORS_GAP, Shared};

const MAX_HEAD_BYTES: usize = 16 << 10;
const SECOND: f64 = 1e9;

pub(super) fn attend(mut connection: Connection, service: &Shared) -> io::Result<()> {
    let (mut head, mut len) = (vec![0; MAX_HEAD_BYTES], 0);
    let (status, is_head) = loop {
        let count = connection.read(&mut head[len..])?;
        len += count;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        let status = match request.parse(&head[..len]) {
            Ok(httparse::Status::Partial) if count > 0 => continue,
            Ok(httparse::Status::Partial) | Err(_) => "400 Bad Request",
            Ok(_) if !matches!(request.method, Some("GET" | "HEAD")) => "405 Method Not Allowed",
            Ok(_) if request.path.and_then(|path| path.split('?').next()) != Some("/metrics") => "404 Not Found",
            Ok(_) => "200 OK",
        };
        break (status, request.method == Some("HEAD"));
    };
    let (status, body) = match status.starts_with("200").then(|| service.report(OPERATORS_GAP)) {
        Some(Ok(report)) => {
            (status, TextEncoder::new().encode_to_string(&families(&report)).map_err(io::Error::other)?)
        }
        Some(Err(error)) => ("503 Service Unavailable", format!("{}\n", error.cause())),
        None => (status, "The metrics are at GET /metrics.\n".into()),
    };
    let headers =
        format!("Content-Type: {TEXT_FORMAT}; charset=utf-8\r\nContent-Length: {}\r\nAllow: GET, HEAD", body.len());
    connection.renew();
    connection.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\nConnection: close\r\n\r\n").as_bytes())?;
    connection.write_all(if is_head { &[] } else { body.as_bytes() })
}

fn labelled(labels: &[(&str, &str)]) -> Metric {
    let pair = |&(name, value): &(&str, &str)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pair
    };
    Metric::from_label(labels.iter().map(pair).collect())
}

/// Those whose names end in `_total` are counters.
#[derive(Default)]
struct Families(Vec<MetricFamily>);

impl Families {
    fn push(&mut self, (name, help): (&str, &str), kind: MetricType, metrics: Vec<Metric>) {
        let mut family = MetricFamily::default();
        family.set_name(format!("fairlane_{name}"));
        family.set_help(help.into());
        family.set_field_type(kind);
        family.set_metric(metrics);
        self.0.extend((!family.get_metric().is_empty()).then_some(family));
    }

    fn add(&mut self, about: (&str, &str), values: impl IntoIterator<Item = (Metric, f64)>) {
        let is_counter = about.0.ends_with("_total");
        let metrics = values.into_iter().map(|(mut metric, value)| {
            let (mut counter, mut gauge) = (Counter::default(), Gauge::default());
            counter.set_value(value);
            gauge.set_value(value);
            if is_counter {
                metric.set_counter(counter)
            } else {
                metric.set_gauge(gauge)
            }
            metric
        });
        self.push(about, if is_counter { MetricType::COUNTER } else { MetricType::GAUGE }, metrics.collect());
    }
}

type Column<T> = (&'static str, &'static str, fn(&T) -> f64);

const OF_TENANTS: [Column<Tenant>; 13] = [
    ("offered_packets_total", "Packets that its rules matched.", |it| it.packets.offered as f64),
    ("completed_packets_total", "Packets that its kernel finished.", |it| it.packets.completed as f64),
    ("faulted_packets_total", "Packets on which its kernel faulted.", |it| it.packets.faulted as f64),
    ("unsent_packets_total", "Its sends that could not leave their port.", |it| it.unsent as f64),
    ("in_flight_packets", "Packets in its queues.", |it| it.packets.in_flight as f64),
    ("in_bytes_total", "Bytes that it was given.", |it| it.bytes.admitted as f64),
    ("egress_bytes_total", "Bytes that it sent.", |it| it.bytes.egress as f64),
    ("dma_bytes_total", "Bytes that it moved by DMA.", |it| it.bytes.dma as f64),
    ("worker_seconds_total", "Workers' time that it was billed.", |it| it.core_cycles as f64 / SECOND),
    ("instructions_total", "Instructions that its kernel ran.", |it| it.instructions as f64),
    ("lost_events_total", "Events that found its event queue full.", |it| it.lost_events as f64),
    ("promised_ratio", "Its part of the workers when all tenants are busy.", |it| it.share.promised),
    ("suspended", "Whether it is suspended for its faults.", |it| u8::from(it.suspended).into()),
];

const OF_PORTS: [Column<Port>; 9] = [
    ("up", "Whether it has its link or its peer.", |it| u8::from(it.up).into()),
    ("received_packets_total", "Frames received.", |it| it.counts.received.packets as f64),
    ("received_bytes_total", "Bytes received.", |it| it.counts.received.bytes as f64),
    ("sent_packets_total", "Frames sent.", |it| it.counts.sent.packets as f64),
    ("sent_bytes_total", "Bytes sent.", |it| it.counts.sent.bytes as f64),
    ("malformed_packets_total", "Frames whose headers make no sense.", |it| it.counts.malformed as f64),
    ("missed_packets_total", "Frames that the host had no room for.", |it| it.counts.missed as f64),
    ("unsent_packets_total", "Frames that could not leave.", |it| it.counts.unsent as f64),
    ("to_host_packets_total", "Frames handed to the host's stack.", |it| it.counts.to_host as f64),
];

fn families(report: &Report) -> Vec<MetricFamily> {
    let (mut all, tenants) =
        (Families::default(), || report.tenants.iter().map(|(name, tenant)| (("tenant", name.as_str()), tenant)));
    all.add(("workers", "Workers that run kernels."), [(labelled(&[]), report.cores.into())]);
    all.add(("offered_packets_total", "Packets received."), [(labelled(&[]), report.offered.packets as f64)]);
    all.add(("unmatched_packets_total", "Packets of no tenant."), [(labelled(&[]), report.unmatched.packets as f64)]);
    for (name, help, value) in OF_TENANTS {
        all.add(
            (&format!("tenant_{name}"), help),
            tenants().map(|(label, tenant)| (labelled(&[label]), value(tenant))),
        );
    }
    let drops = tenants().flat_map(|(label, Tenant { drops, .. })| {
        let reasons = ["buffer_full", "too_large", "stopped", "suspended"].into_iter();
        let counts = reasons.zip([drops.buffer_full, drops.too_large, drops.stopped, drops.suspended]);
        counts.map(move |(reason, count)| (labelled(&[("reason", reason), label]), count as f64))
    });
    all.add(("tenant_dropped_packets_total", "Packets that its kernel never finished."), drops);
    let events = tenants().flat_map(|(label, tenant)| {
        tenant.events.iter().map(move |event| (labelled(&[("kind", event.kind.name()), label]), event.count as f64))
    });
    all.add(("tenant_events_total", "Its faults and suspensions."), events);
    let latencies = tenants().map(|(label, Tenant { latency_ns: latency, packets, .. })| {
        let (mut metric, mut summary, count) =
            (labelled(&[label]), Summary::default(), packets.completed + packets.faulted);
        let quantiles = [(0.5, latency.p50), (0.99, latency.p99), (0.999, latency.p999)].map(|(fraction, time)| {
            let mut quantile = Quantile::default();
            quantile.set_quantile(fraction);
            quantile.set_value(time as f64 / SECOND);
            quantile
        });
        summary.set_quantile(quantiles.into());
        summary.set_sample_count(count);
        summary.set_sample_sum(latency.mean * count as f64 / SECOND);
        metric.set_summary(summary);
        metric
    });
    let about = ("tenant_latency_seconds", "From receiving a packet to releasing it, since the tenant came.");
    all.push(about, MetricType::SUMMARY, latencies.collect());
    for (name, help, value) in OF_PORTS {
        let ports =
            report.ports.iter().map(|port| (labelled(&[("node", &port.node), ("port", &port.name)]), value(port)));
        all.add((&format!("port_{name}"), help), ports);
    }
    all.0
}
