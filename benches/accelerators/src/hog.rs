//! A tenant with small requests and one queue pair, beside one with large requests, many pairs and all the weight.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::direct::Kind;
use crate::load::{Load, inputs};
use crate::node::Node;
use crate::{Bench, Result, median, verdict};

pub const HEADINGS: &str = "\
| Kind | `min` | It gets, median | Worst | The hog gets | It gets without a `min` |
|---|--:|--:|--:|--:|--:|";

const SMALL: (usize, usize) = (4 << 10, 128);
const LARGE: (usize, usize) = (1 << 20, 16);
const HOG: (&str, u32, &str) = ("hog", 1000, "queue_pairs = 16");
/// The `min`, as a part of what the tenant gets alone.
const PROMISED: f64 = 0.6;
const WARM_UP: Duration = Duration::from_millis(100);
const TRIAL: Duration = Duration::from_secs(1);

/// Bits of input a second.
fn rate(
    bench: &Bench,
    node: &Node,
    (tenant, kind): (&str, Kind),
    (size, count): (usize, usize),
    is_to_go_on: impl Fn(Duration) -> bool,
) -> Result<f64> {
    let inputs = inputs(&bench.sample, kind, size, count);
    let each = Load::new(&node.open(tenant)?, kind, size, &inputs)?.saturate(WARM_UP, is_to_go_on)?;
    Ok(8.0 * inputs.concat().len() as f64 / count as f64 / each)
}

/// The tenant's rate, and the hog's.
fn trial(bench: &Bench, node: &Node, kind: Kind) -> Result<[f64; 2]> {
    let (has_begun, is_over) = (AtomicBool::new(false), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let hog = scope.spawn(|| {
            rate(bench, node, (HOG.0, kind), LARGE, |_| (has_begun.store(true, Relaxed), !is_over.load(Relaxed)).1)
        });
        while !has_begun.load(Relaxed) && !hog.is_finished() {
            std::thread::sleep(Duration::from_millis(1));
        }
        let own = rate(bench, node, ("small", kind), SMALL, |time| time < TRIAL || is_over.swap(true, Relaxed));
        is_over.store(true, Relaxed);
        Ok([own?, hog.join().expect("it does not panic")?])
    })
}

pub fn row(bench: &Bench, kind: Kind, profile: &str, all_met: &mut bool) -> Result<String> {
    let node = Node::start(bench, kind, Some(profile), &[("small", 1, ""), HOG])?;
    let min = (PROMISED * rate(bench, &node, ("small", kind), SMALL, |time| time < TRIAL)?).round();
    let [unpromised, _] = trial(bench, &node, kind)?;
    let size = inputs(&bench.sample, kind, SMALL.0, SMALL.1).concat().len() / SMALL.1;
    let terms = format!("min = '{min}bit/s', size = {size}");
    let node = Node::start(bench, kind, Some(profile), &[("small", 1, &terms), HOG])?;
    let trials = (0..bench.repeats).map(|_| trial(bench, &node, kind)).collect::<Result<Vec<_>>>()?;
    let parts = Vec::from_iter(trials.iter().map(|it| 100.0 * it[0] / min));
    let worst = parts.iter().copied().fold(f64::INFINITY, f64::min);
    Ok(format!(
        "| `{}` | {:.2} Gbit/s | {:.1}% | {worst:.1}%{} | {:.2} Gbit/s | {:.1}% |",
        kind.name(),
        min / 1e9,
        median(parts),
        verdict(worst >= 97.0, all_met),
        median(trials.iter().map(|it| it[1] / 1e9).collect()),
        100.0 * unpromised / min,
    ))
}
