//! One tenant alone, against the library. The two take turns on the worker's CPU, with the same inputs.

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::direct::{Kind, Libraries};
use crate::load::{Load, inputs, room};
use crate::node::Node;
use crate::{Bench, Result, median, pin, verdict};

pub const HEADINGS: &str = "\
| Kind | Library, 64 KiB | Node | With inputs rewritten | Library, 4 KiB | Node, more | With inputs rewritten | Round trip |
|---|--:|--:|--:|--:|--:|--:|--:|";

const WARM_UP: Duration = Duration::from_millis(2);
const TRIAL: Duration = Duration::from_millis(8);
const TRIALS_IN_A_REPEAT: usize = 20;
/// By then the worker has left its CPU.
const REST: Duration = Duration::from_millis(1);

/// The seconds for a request: of the library, of the node, and of the node with inputs rewritten.
type Trial = [f64; 3];

fn call_directly(
    libraries: &mut Libraries,
    kind: Kind,
    inputs: &[Vec<u8>],
    outputs: &mut [Vec<u8>],
    time: Duration,
) -> f64 {
    let (started, mut calls) = (Instant::now(), 0);
    while started.elapsed() < time {
        for (input, output) in inputs.iter().zip(&mut *outputs) {
            black_box(libraries.call(kind, black_box(input), output));
        }
        calls += inputs.len();
    }
    started.elapsed().as_secs_f64() / calls as f64
}

/// Gives also the seconds for a request that is alone.
fn trials(bench: &Bench, node: &Node, kind: Kind, (size, count): (usize, usize)) -> Result<(Vec<Trial>, f64)> {
    let (inputs, mut outputs, mut libraries) =
        (inputs(&bench.sample, kind, size, count), vec![vec![0; room(size)]; count], Libraries::new());
    let mut load = Load::new(&node.open("alone")?, kind, size, &inputs)?;
    // Two deflaters need not agree, so that one is checked by what its output holds.
    let (output, mut expected) = (load.round_trip()?, vec![0; room(size)]);
    let (inverse, from, to) =
        if kind == Kind::Deflate { (Kind::Inflate, output, &*inputs[0]) } else { (kind, &*inputs[0], output) };
    let length = libraries.call(inverse, from, &mut expected);
    if expected[..length] != *to {
        return Err("the node and the library disagree".into());
    }
    let mut trials = Vec::new();
    for _ in 0..TRIALS_IN_A_REPEAT * bench.repeats {
        std::thread::sleep(REST);
        pin(bench.worker_cpu)?;
        let [_, direct] = [WARM_UP, TRIAL].map(|time| call_directly(&mut libraries, kind, &inputs, &mut outputs, time));
        pin(bench.client_cpu)?;
        let [kept, rewritten] = [false, true].map(|is_rewriting| {
            load.is_rewriting = is_rewriting;
            load.saturate(WARM_UP, |time| time < TRIAL)
        });
        trials.push([direct, kept?, rewritten?]);
    }
    let round_trip =
        |_| Ok(Instant::now()).and_then(|started| load.round_trip().map(|_| started.elapsed().as_secs_f64()));
    Ok((trials, median((0..1000).map(round_trip).collect::<Result<_>>()?)))
}

pub fn row(bench: &Bench, kind: Kind, all_met: &mut bool) -> Result<String> {
    let node = Node::start(bench, kind, None, &[("alone", 1, "")])?;
    let ((large, _), (small, round_trip)) =
        (trials(bench, &node, kind, (64 << 10, 8))?, trials(bench, &node, kind, (4 << 10, 64))?);
    let of = |trials: &[Trial], figure: &dyn Fn(&Trial) -> f64| median(trials.iter().map(figure).collect());
    let [part, rewritten_part] = [1, 2].map(|at| of(&large, &|it| 100.0 * it[0] / it[at]));
    let [more_us, rewritten_more_us] = [1, 2].map(|at| of(&small, &|it| 1e6 * (it[at] - it[0])));
    Ok(format!(
        "| `{}` | {:.1} Gbit/s | {part:.0}%{} | {rewritten_part:.0}% | {:.2} µs | {more_us:+.2} µs{} | {rewritten_more_us:+.2} µs | {:.1} µs |",
        kind.name(),
        of(&large, &|it| 8e-9 * 65536.0 / it[0]),
        verdict(part >= 90.0, all_met),
        of(&small, &|it| 1e6 * it[0]),
        verdict(more_us <= 0.5, all_met),
        1e6 * round_trip,
    ))
}
