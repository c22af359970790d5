//! Measurements, and their renderings.

mod chain_table;
mod chains;
mod cluster;
mod decision_log;
mod histogram;
mod packet_log;
mod report;
mod table;
mod text;
mod trace;
mod verdict;

pub use chains::*;
pub use cluster::{Cluster, Member};
pub use decision_log::{Decision, DecisionLog, Scheduled, Step};
pub use histogram::{Histogram, QUANTILES};
pub use packet_log::{Outcome, PacketLog, PacketRow};
pub use report::*;
pub use text::{as_cell, count, duration, percent, printable, rate, size, table};
pub use trace::{Span, Trace, Track};

/// Jain's index of `shares`: 1 if they are equal, down to 1/n if one has everything. `None` for fewer than two.
pub fn jain(shares: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum, squares) = shares
        .into_iter()
        .fold((0.0, 0.0, 0.0), |(count, sum, squares), share| (count + 1.0, sum + share, squares + share * share));
    (count >= 2.0).then(|| if squares == 0.0 { 1.0 } else { (sum * sum / (count * squares)).min(1.0) })
}
