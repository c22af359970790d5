//! Times several things on a machine whose speed drifts. A neighbour on the same core can slow it by half for seconds, so
//! the median of one thing's trials may be from a fast spell, and the next one's from a slow one.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

/// Each thing is timed once in a round.
pub const ROUNDS: usize = 12;
/// The machine's pace at a trial is judged by so many trials on each side.
const NEIGHBOURS: usize = 3;
const PASSES: usize = 8;

/// What the trials come to.
pub struct Times {
    /// Of each thing, at the machine's usual pace.
    pub usual: Vec<f64>,
    /// Its slow spells' times over its fast ones', without a tenth at each end.
    pub drift: f64,
}

fn quantile(values: impl Iterator<Item = f64>, part: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    let at = (values.len() as f64 * part) as usize;
    *values.select_nth_unstable_by(at, f64::total_cmp).1
}

/// Takes a trial's time to be the thing's own times the machine's pace just then, and finds the two by turns. Each
/// round has another order, so that a thing has other neighbours.
pub fn time<T, E>(things: &[T], mut trial: impl FnMut(&T) -> Result<f64, E>) -> Result<Times, E> {
    let (mut order, mut random) = (Vec::from_iter(0..things.len()), Xoshiro256PlusPlus::seed_from_u64(1));
    let mut trials = Vec::new();
    for _ in 0..ROUNDS {
        order.shuffle(&mut random);
        for &thing in &order {
            trials.push((thing, trial(&things[thing])?));
        }
    }
    let (mut own, mut paces) = (Vec::new(), vec![1.0; trials.len()]);
    for pass in 0..PASSES {
        // At first the quick trials are the ones that compare best.
        let part = if pass == 0 { 0.1 } else { 0.5 };
        own = Vec::from_iter((0..things.len()).map(|thing| {
            quantile(trials.iter().zip(&paces).filter(|(it, _)| it.0 == thing).map(|(it, pace)| it.1 / pace), part)
        }));
        for (at, pace) in paces.iter_mut().enumerate() {
            let near = &trials[at.saturating_sub(NEIGHBOURS)..trials.len().min(at + NEIGHBOURS + 1)];
            *pace = quantile(near.iter().map(|&(thing, time)| time / own[thing]), 0.5);
        }
    }
    let [fast, usual, slow] = [0.1, 0.5, 0.9].map(|part| quantile(paces.iter().copied(), part));
    Ok(Times { usual: own.iter().map(|time| time * usual).collect(), drift: slow / fast })
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    const THINGS: [f64; 10] = [60.0, 95.0, 300.0, 500.0, 70.0, 71.0, 2000.0, 150.0, 220.0, 80.0];

    #[test]
    fn things_keep_their_proportions_through_slow_spells_and_stalls() {
        for seed in 0..100 {
            let (mut random, mut is_slow) = (Xoshiro256PlusPlus::seed_from_u64(seed), false);
            let times = time(&THINGS, |own| {
                is_slow ^= random.random_bool(0.06);
                let stall = if random.random_bool(0.03) { 5.0 } else { random.random_range(0.99..1.01) };
                Ok::<_, ()>(own * stall * if is_slow { 1.7 } else { 1.0 })
            });
            let paces = Vec::from_iter(times.unwrap().usual.iter().zip(THINGS).map(|(found, own)| found / own));
            let is_all = |right: f64| paces.iter().all(|pace| (pace / right - 1.0).abs() < 0.04);
            assert!(is_all(1.0) || is_all(1.7), "seed {seed}: {paces:?}");
        }
    }

    #[test]
    fn the_usual_pace_is_that_of_most_trials() {
        for (slow_trials, usual, drift) in [(0, 1.0, 1.0), (40, 1.0, 2.0), (80, 2.0, 2.0)] {
            let mut paces = (0..).map(|at| if at < slow_trials { 2.0 } else { 1.0 });
            let times = time(&THINGS, |own| paces.next().map(|pace| own * pace).ok_or(())).unwrap();
            assert_eq!((times.usual, times.drift), (THINGS.map(|own| own * usual).to_vec(), drift));
        }
    }
}
