//! The arbiter of streams: its choices against the software's, and every byte that it moves.

use std::collections::VecDeque;

use fairlane_sched::{Arbiter, Fragmenter, IoPolicy};
use rand::RngExt;

use crate::model::{Design, Model, assert_caught, has_tools};
use crate::{Random, seeded};

const BEAT: u32 = 4;
const DWRR: &str = "u_dwrr";

fn design(lanes: u32) -> Design {
    Design::new("fairlane_stream_arbiter", &[("Lanes", lanes), ("BeatBytes", BEAT)])
}

#[derive(Default)]
struct Lane {
    fragment: Option<u32>,
    /// The lengths that have not been taken, and how much of the first has been chosen.
    lengths: VecDeque<u32>,
    chosen: u32,
    /// Each beat's data and bytes, and whether it ends a transfer.
    beats: VecDeque<(u32, u32, bool)>,
    is_offering: bool,
}

impl Lane {
    fn add(&mut self, length: u32, random: &mut Random) {
        self.lengths.push_back(length);
        self.beats.extend(
            (0..length).step_by(BEAT as usize).map(|at| (random.random(), BEAT.min(length - at), length - at <= BEAT)),
        );
    }

    fn piece(&self) -> u32 {
        Fragmenter::new(self.fragment.map(|bytes| BEAT * u32::max(bytes / BEAT, 1))).next(self.lengths[0] - self.chosen)
    }

    fn drive(&self, model: &mut Model, place: (usize, usize)) {
        let (data, bytes, is_last) = self.beats.front().copied().unwrap_or_default();
        model.set_lane("fragments_i", place, self.fragment.unwrap_or(0));
        model.set_lane("length_valid_i", place, !self.lengths.is_empty());
        model.set_lane("length_i", place, self.lengths.front().copied().unwrap_or(0));
        model.set_lane("s_tvalid_i", place, self.is_offering);
        model.set_lane("s_tdata_i", place, data);
        model.set_lane("s_tkeep_i", place, (1 << bytes) - 1);
        model.set_lane("s_tlast_i", place, is_last);
    }
}

fn compare(design: &Design, seed: u64, decisions: u32) {
    let (mut model, random, count) = (design.start(seed), &mut seeded(seed), design.parameter("Lanes") as usize);
    let mut lanes = Vec::from_iter((0..count).map(|_| Lane::default()));
    let mut software = Arbiter::new(IoPolicy::Dwrr, &vec![1; count], 1);
    // The lanes and the bytes that are left of the pieces that have been chosen.
    let (mut pieces, mut made, mut chances) = (VecDeque::new(), 0, [0.0; 3]);
    let (mut last, mut offered, mut is_deciding) = (None, None, false);
    while made < decisions {
        if model.cycle.is_multiple_of(1000) {
            chances = [&[0.02, 0.2, 1.0][..], &[0.5, 1.0], &[0.5, 1.0]].map(|it| it[random.random_range(0..it.len())]);
        }
        let [arrives, has_data, is_ready] = chances.map(|chance| random.random_bool(chance));
        // The software's decision takes no time, so nothing that it goes by changes in the middle of one.
        for index in
            (0..count).filter(|_| model.cycle == 0 || !is_deciding && random.random_ratio(1, 500)).collect::<Vec<_>>()
        {
            let quantum = random.random_range(0..80 * 256) * u64::from(random.random_ratio(19, 20));
            software.set_quantum(index, quantum.max(256 * u64::from(BEAT)));
            model.set_lane("quanta_i", (index, count), quantum);
            lanes[index].fragment = Some(random.random_range(0..6 * BEAT)).filter(|&bytes| bytes > 0);
        }
        let lane = &mut lanes[random.random_range(0..count)];
        if arrives && lane.lengths.len() < 2 {
            let most = if random.random() { 8 } else { 70 };
            lane.add(random.random_range(1..most), random);
        }
        for (index, lane) in lanes.iter_mut().enumerate() {
            lane.is_offering |= has_data && !lane.beats.is_empty();
            lane.drive(&mut model, (index, count));
        }
        model.set("m_tready_i", is_ready);
        model.settle();

        let is = |name| model.get_in(DWRR, name) == 1;
        let piece =
            model.is("piece_valid_o").then(|| (model.get("piece_lane_o") as usize, model.get("piece_bytes_o") as u32));
        assert_eq!(piece, last.and(pieces.back().copied()));
        if let Some(index) = last.take() {
            let lane: &Lane = &lanes[index];
            software.served(index, lane.lengths.front().map(|_| 0));
            assert_eq!(is("retire_i"), lane.lengths.is_empty());
        }
        if is("grant_valid_o") && offered.is_none() {
            offered = software.grant(|index| lanes[index].piece().max(BEAT));
        }
        assert_eq!(
            is("grant_valid_o").then(|| model.get_in(DWRR, "lane_o") as usize),
            offered,
            "in cycle {}",
            model.cycle
        );
        if is("wake_valid_i") && is("wake_ready_o") {
            software.wake(model.get_in(DWRR, "wake_lane_i") as usize, 0);
        }
        last = offered.take_if(|_| is("grant_ready_i"));
        is_deciding = offered.is_some() || !is("wake_ready_o");

        let moving = pieces.front_mut().filter(|(index, _): &&mut (usize, u32)| lanes[*index].is_offering);
        assert_eq!(model.is("m_tvalid_o"), moving.is_some());
        if let Some((index, left)) = moving {
            let (lane, names) = (&mut lanes[*index], ["m_tid_o", "m_tdata_o", "m_tkeep_o", "m_tlast_o", "m_tuser_o"]);
            let (data, bytes, is_last) = lane.beats[0];
            let expected = [*index as u32, data, (1 << bytes) - 1, is_last.into(), (*left == bytes).into()];
            assert_eq!(names.map(|name| model.get(name) as u32), expected);
            assert!((0..count).all(|other| model.has("s_tready_o", other) == (is_ready && other == *index)));
            if is_ready {
                (*left, lane.is_offering) = (*left - lane.beats.pop_front().unwrap().1, false);
                pieces.pop_front_if(|piece| piece.1 == 0);
            }
        }
        let mut ended = None;
        if let Some((index, lane)) = last.map(|index| (index, &mut lanes[index])) {
            pieces.push_back((index, lane.piece()));
            (lane.chosen, made) = (lane.chosen + lane.piece(), made + 1);
            ended = lane.lengths.pop_front_if(|length| *length == lane.chosen).map(|_| index);
            lane.chosen = if ended.is_some() { 0 } else { lane.chosen };
        }
        assert!((0..count).all(|index| model.has("length_ready_o", index) == (ended == Some(index))));
        model.clock();
        assert!(model.cycle < 200 * u64::from(decisions), "it is stuck");
    }
}

#[test]
fn slow_it_chooses_as_the_software_does_and_planted_faults_are_caught() {
    let faults = [
        ("io/fairlane_dwrr.sv", "retire_i ? '0 : is_taken", "retire_i ? deficit : is_taken"),
        ("io/fairlane_stream_arbiter.sv", "left <= {fragment", "left < {fragment"),
    ];
    if has_tools() {
        assert_caught(&design(5), &faults, |design| (0..3).for_each(|seed| compare(design, seed, 5000)));
    }
}

#[test]
#[ignore = "long"]
fn a_million_decisions() {
    (0..10).for_each(|seed| compare(&design(if seed == 0 { 32 } else { 5 }), seed, 100_000));
}

#[test]
fn slow_pieces_of_two_beats_leave_no_gap() {
    for (length, fragment) in [(8, None), (64, Some(8))].into_iter().filter(|_| has_tools()) {
        let (mut model, mut lane) = (design(5).start(0), Lane { fragment, is_offering: true, ..Lane::default() });
        lane.add(length, &mut seeded(0));
        for index in 0..5 {
            lane.drive(&mut model, (index, 5));
            model.set_lane("quanta_i", (index, 5), 8 * 256);
        }
        model.set("m_tready_i", true);
        let is_busy = Vec::from_iter((0..200).map(|_| (model.step(), model.is("m_tvalid_o")).1));
        assert!(!is_busy[2..].contains(&false), "{is_busy:?}");
    }
}
