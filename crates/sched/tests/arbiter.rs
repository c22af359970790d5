//! I/O arbiters with lanes that never run dry.

use fairlane_sched::{Arbiter, IoPolicy};

fn bytes_moved(policy: IoPolicy, weights: &[u32], sizes: &[u32]) -> Vec<f64> {
    let mut arbiter = Arbiter::new(policy, weights, 512);
    (0..sizes.len()).for_each(|lane| arbiter.wake(lane, lane as u64));
    let mut moved = vec![0.0; sizes.len()];
    for order in 10..100_010 {
        let lane = arbiter.grant(|lane| sizes[lane]).unwrap();
        moved[lane] += f64::from(sizes[lane]);
        arbiter.served(lane, Some(order));
    }
    moved
}

#[test]
fn dwrr_shares_bytes_wrr_pieces_and_fifo_nothing() {
    for (policy, ratio) in [(IoPolicy::Dwrr, 1.5), (IoPolicy::Wrr, 1.5 / 64.0), (IoPolicy::Fifo, 1.0 / 64.0)] {
        let moved = bytes_moved(policy, &[3000, 2000], &[64, 4096]);
        assert!((moved[0] / moved[1] / ratio - 1.0).abs() < 0.01, "{policy:?}: {moved:?}");
    }
}

#[test]
fn a_lane_that_wakes_waits_for_one_quantum_at_most() {
    let mut arbiter = Arbiter::new(IoPolicy::Dwrr, &[1, 1], 512);
    let size = |lane| [512, 64][lane];
    arbiter.wake(0, 0);
    for _ in 0..100 {
        assert_eq!(arbiter.grant(size), Some(0));
        arbiter.served(0, Some(0));
    }
    arbiter.wake(1, 1);
    assert_eq!(arbiter.grant(size), Some(1));
    arbiter.served(1, None);
    assert_eq!(arbiter.grant(size), Some(0));
    arbiter.served(0, None);
    assert_eq!(arbiter.grant(size), None);
}
