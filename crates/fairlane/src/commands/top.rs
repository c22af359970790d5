//! `fairlane top`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use fairlane_live::{Request, ask};
use fairlane_report::{
    Chain, Cluster, Engine, Ingress, Packets, PortCounts, Share, Summary, Volume, count, duration, printable, rate,
    table,
};
use fairlane_scenario::{Error, Result};
use fairlane_workbench::output;
use indexmap::IndexMap;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use serde::Deserialize;

const PERIOD: Duration = Duration::from_secs(1);
const BAR_CELLS: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// The node's `control` socket, or a tenant's `socket`
    socket: PathBuf,
}

/// What is shown of a report.
#[derive(Deserialize)]
struct Status {
    duration_ns: u64,
    cores: u32,
    offered: Volume,
    unmatched: Volume,
    tenants: IndexMap<String, Tenant>,
    ports: Vec<Port>,
    #[serde(default)]
    chains: IndexMap<String, Chain>,
    #[serde(default)]
    ingresses: Vec<Ingress>,
    #[serde(default)]
    engines: Vec<Engine>,
    cluster: Option<Cluster>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Tenant {
    packets: Packets,
    bytes: fairlane_report::Bytes,
    core_cycles: u64,
    share: Share,
    latency_ns: Summary,
    suspended: bool,
}

#[derive(Deserialize)]
struct Port {
    node: String,
    name: String,
    state: String,
    #[serde(flatten)]
    counts: PortCounts,
}

/// What happened between two reports: a heading, the tables that scroll, and those that stay at the foot.
struct Screen([String; 3]);

impl Screen {
    fn new(before: &Status, now: &Status) -> Self {
        let elapsed_ns = now.duration_ns.saturating_sub(before.duration_ns).max(1) as f64;
        let per_ns = |new: u64, old: u64| new.saturating_sub(old) as f64 / elapsed_ns;
        let per_second = |new, old| count((1e9 * per_ns(new, old)).round() as u64);
        let tenants = now.tenants.iter().map(|(name, new)| {
            let old = before.tenants.get(name).copied().unwrap_or_default();
            let used = per_ns(new.core_cycles, old.core_cycles) / f64::from(now.cores);
            let cells = ((used * BAR_CELLS as f64).round() as usize).min(BAR_CELLS);
            let mut row = vec![name.clone(), "█".repeat(cells) + &"·".repeat(BAR_CELLS - cells)];
            row.extend([used, new.share.promised].map(|part| format!("{:.1}%", 100.0 * part)));
            let counts = |Packets { completed, dropped, faulted, .. }| [completed, dropped, faulted];
            row.extend(counts(new.packets).into_iter().zip(counts(old.packets)).map(|(new, old)| per_second(new, old)));
            row.extend([rate(8.0 * per_ns(new.bytes.egress, old.bytes.egress)), count(new.packets.in_flight)]);
            let p99 = if new.latency_ns.max == 0 { "-".into() } else { duration(new.latency_ns.p99) };
            row.push(if new.suspended { "suspended".into() } else { p99 });
            (used, row)
        });
        let mut tenants: Vec<_> = tenants.collect();
        tenants.sort_by(|a, b| b.0.total_cmp(&a.0));
        let busy = 100.0 * tenants.iter().map(|row| row.0).sum::<f64>();
        let ports = now.ports.iter().enumerate().map(|(at, port)| {
            let counts = |it: PortCounts| [it.received.packets, it.sent.packets, it.missed, it.unsent];
            let old = before.ports.get(at).map(|port| port.counts).unwrap_or_default();
            let rates = counts(port.counts).into_iter().zip(counts(old)).map(|(new, old)| per_second(new, old));
            [port.name.clone(), port.node.clone()].into_iter().chain(rates).chain([port.state.clone()]).collect()
        });
        let heading = format!(
            "Up {}. Workers: {}, {busy:.0}% billed. Packets/s: {} offered, {} unmatched.",
            duration(now.duration_ns),
            now.cores,
            per_second(now.offered.packets, before.offered.packets),
            per_second(now.unmatched.packets, before.unmatched.packets),
        );
        let columns = ["<tenant", "<", "share", "promised", "done/s", "drops/s", "faults/s", "Gbit/s", "queued", "p99"];
        let of_ports = ["<port", "<node", "in/s", "out/s", "missed/s", "unsent/s", "<state"];
        let [of_chains, of_functions, of_network] = function_tables(before, now, elapsed_ns);
        let has_packets =
            !now.tenants.is_empty() || !now.ports.is_empty() || now.engines.is_empty() && now.ingresses.is_empty();
        let heading = if has_packets { heading } else { format!("Up {}.", duration(now.duration_ns)) };
        let tenants = has_packets.then(|| table(&columns, tenants.into_iter().map(|row| row.1)));
        let ports = (!now.ports.is_empty()).then(|| table(&of_ports, ports));
        let cluster = now.cluster.as_ref().map(Cluster::summary);
        let join = |tables: &[Option<String>]| Vec::from_iter(tables.iter().flatten().cloned()).join("\n\n");
        Self([heading, join(&[tenants, of_chains, of_functions]), join(&[cluster, ports, of_network])])
    }

    /// A table's lines from row `first` on, under its headings.
    fn rows(table: &str, first: usize) -> Text<'_> {
        let mut lines = table.lines().map(Line::from);
        lines.next().map(Stylize::bold).into_iter().chain(lines.skip(first)).collect()
    }

    fn draw(&self, frame: &mut ratatui::Frame, first_row: usize, footer: &str) {
        let [heading, tenants, ports] = &self.0;
        let port_lines = (ports.lines().count() as u16).min(frame.area().height / 3);
        let heights =
            [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(port_lines), Constraint::Length(1)];
        let areas: [_; 4] = Layout::vertical(heights).spacing(1).areas(frame.area());
        let texts =
            [heading.as_str().into(), Self::rows(tenants, first_row), Self::rows(ports, 0), Text::from(footer).dim()];
        texts.into_iter().zip(areas).for_each(|(text, area)| frame.render_widget(text, area));
    }
}

/// Of the tenants that have functions, of those functions, and of the ingresses and the fabric.
fn function_tables(before: &Status, now: &Status, elapsed_ns: f64) -> [Option<String>; 3] {
    let per_ns = |new: u64, old: u64| new.saturating_sub(old) as f64 / elapsed_ns;
    let per_second = |(new, old)| count((1e9 * per_ns(new, old)).round() as u64);
    let (mut chains, mut functions) = (Vec::new(), Vec::new());
    for (tenant, new) in &now.chains {
        let (old, mut row) = (before.chains.get(tenant).cloned().unwrap_or_default(), vec![tenant.clone()]);
        row.extend(new.requests.by_class().into_iter().zip(old.requests.by_class()).map(per_second));
        row.push(count(new.requests.in_flight));
        row.push(if new.latency_ns.max == 0 { "-".into() } else { duration(new.latency_ns.p99) });
        row.push(rate(8.0 * per_ns(new.fabric.sent.bytes, old.fabric.sent.bytes)));
        row.push(count(new.pools.iter().map(|pool| u64::from(pool.in_use)).sum()));
        chains.push(row);
        for (name, new) in &new.functions {
            let old = old.functions.get(name).cloned().unwrap_or_default();
            let mut row = vec![format!("{tenant}/{name}"), new.node.clone(), count(new.ready())];
            row.push(format!("{:.0}%", 100.0 * per_ns(new.cpu_ns, old.cpu_ns)));
            row.extend([(new.received, old.received), (new.failed, old.failed)].map(per_second));
            functions.push([row, vec![count(new.load), count(new.deaths)]].concat());
        }
    }
    let ingresses = now.ingresses.iter().map(|Ingress { node, url, workers, load, connections, .. }| {
        let state = format!("workers: {workers}, {:.0}% loaded; connections: {connections}", 100.0 * load);
        vec![node.clone(), format!("ingress {url}"), state]
    });
    let links = now.engines.iter().flat_map(|Engine { node, links, .. }| {
        links.iter().map(move |link| vec![node.clone(), format!("fabric to {}", link.peer), link.state.clone()])
    });
    let tables: [(&[_], Vec<_>); 3] = [
        (&["<tenant", "ok/s", "4xx/s", "5xx/s", "in flight", "p99", "fabric Gbit/s", "buffers"], chains),
        (&["<function", "<node", "replicas", "CPU", "received/s", "failed/s", "load", "deaths"], functions),
        (&["<node", "<way", "<state"], ingresses.chain(links).collect()),
    ];
    tables.map(|(headings, rows)| (!rows.is_empty()).then(|| table(headings, rows)))
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let first = self.status()?;
        if !io::stdout().is_terminal() {
            std::thread::sleep(PERIOD);
            return output::print(&(Screen::new(&first, &self.status()?).0.join("\n\n").trim_end().to_owned() + "\n"));
        }
        let outcome = ratatui::try_init().and_then(|mut terminal| self.watch(&mut terminal, first));
        ratatui::restore();
        outcome.map_err(|cause| {
            Error::new(format!("cannot use the terminal: {cause}"))
                .remedy("use `fairlane ctl SOCKET status`")
                .of_machine()
        })
    }

    fn status(&self) -> Result<Status> {
        ask(&self.socket, &Request::Status)
    }

    /// It goes on while the node is away, so as to show it when it is back.
    fn watch(&self, terminal: &mut DefaultTerminal, mut status: Status) -> io::Result<()> {
        const KEYS: &str = "q quits; the arrows scroll. Gbit/s is what it sends; p99 is since it came.";
        let (mut screen, mut footer, mut first_row) = (Screen::new(&status, &status), KEYS.to_owned(), 0usize);
        let mut due = Instant::now() + PERIOD / 4;
        loop {
            first_row = first_row.min(screen.0[1].lines().count().saturating_sub(2));
            terminal.draw(|frame| screen.draw(frame, first_row, &footer))?;
            if !event::poll(due.saturating_duration_since(Instant::now()))? {
                match self.status() {
                    Ok(next) => (screen, footer, status) = (Screen::new(&status, &next), KEYS.into(), next),
                    Err(error) => footer = printable(error.cause()),
                }
                due = Instant::now() + PERIOD;
            } else if let Event::Key(key) = event::read()? {
                let page = usize::from(terminal.size()?.height / 2);
                first_row = match key.code {
                    KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                    KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Ok(()),
                    KeyCode::Down => first_row + 1,
                    KeyCode::Up => first_row.saturating_sub(1),
                    KeyCode::PageDown => first_row + page,
                    KeyCode::PageUp => first_row.saturating_sub(page),
                    _ => first_row,
                };
            }
        }
    }
}
