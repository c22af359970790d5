//! Least squares, where no unknown may be below its floor.

const SWEEPS: usize = 20_000;

/// The unknowns for which each row's products with them add up nearest to its target, and the sum of the squared errors.
/// It goes by one unknown at a time.
pub(super) fn solve(rows: &[(Vec<f64>, f64)], floors: &[f64]) -> (Vec<f64>, f64) {
    let mut unknowns = floors.to_vec();
    let error = |(row, target): &(Vec<f64>, f64)| {
        row.iter().zip(floors).map(|(factor, floor)| factor * floor).sum::<f64>() - target
    };
    let mut errors = Vec::from_iter(rows.iter().map(error));
    for at in (0..SWEEPS).flat_map(|_| 0..floors.len()) {
        let column = rows.iter().map(|row| row.0[at]);
        let (slope, curve) =
            column.clone().zip(&errors).fold((0.0, 0.0), |sums, (it, error)| (sums.0 + it * error, sums.1 + it * it));
        let change = if curve > 0.0 { f64::max(-slope / curve, floors[at] - unknowns[at]) } else { 0.0 };
        unknowns[at] += change;
        errors.iter_mut().zip(column).for_each(|(error, factor)| *error += factor * change);
    }
    (unknowns, errors.iter().map(|error| error * error).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_nearest_unknowns_above_their_floors() {
        let rows = [(vec![1.0, 1.0, 0.0], 5.0), (vec![1.0, 2.0, 0.0], 8.0), (vec![1.0, 3.0, 0.0], 11.0)];
        for (floors, expected) in [([0.0, 0.0, 7.0], [2.0, 3.0, 7.0]), ([0.0, 3.5, 0.0], [1.0, 3.5, 0.0])] {
            assert!(solve(&rows, &floors).0.iter().zip(expected).all(|(found, right)| (found - right).abs() < 1e-6));
        }
    }
}
