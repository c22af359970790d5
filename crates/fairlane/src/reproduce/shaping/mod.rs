//! The accelerator shaping paper's experiments. `docs/shaping.md` discusses the results.

mod accelerators;
mod contest;
mod dma;
mod rdma;

use super::trial::lab;
use super::{Experiment, experiments};

pub(super) const SET_UP: &str = "Ours are all simulated, and the accelerators' curves are our defaults, which measure no \
    device. Shaped, both tenants have the same `min`, the largest that is admitted, unless a row says otherwise. A \
    number agrees within 25%; docs/shaping.md explains each that differs.";

pub(super) const EXPERIMENTS: [Experiment; 12] = experiments! {
    "table-1", "shaping/accelerator.toml", accelerators::ratios, "Gbit/s of a tenant with 4 KiB requests over another's, by that one's size";
    "2", "shaping/accelerator.toml", accelerators::sizes, "Observation 1, Gbit/s by the size of a request, on our default curves";
    "observation-2", "shaping/accelerator.toml", accelerators::outputs, "output over input, and the link's use each way, at 4 KiB";
    "observation-3", "shaping/accelerator.toml", accelerators::implementations, "Gbit/s of two compressors, whose curves are ours";
    "observation-4", "shaping/rdma.toml", rdma::queue_pairs, "Gbit/s of 4 KiB writes, by each tenant's queue pairs";
    "observation-5", "shaping/rdma.toml", rdma::sizes, "Gbit/s of 4 KiB writes over another tenant's, by that one's size";
    "observation-6", "shaping/rdma.toml", rdma::directions, "Gbit/s of writes over another tenant's writes or reads, by their size";
    "3a", "shaping/dma.toml", dma::metrics, "Observation 7, the first tenant's reads over the second's";
    "table-2", "shaping/dma.toml", dma::boundaries, "Observation 8, the first tenant's over the second's, about the largest packet";
    "3b", "shaping/dma.toml", dma::duplex, "Observation 9, Gbit/s of A's reads and B's writes, by B's size";
    "3c", "shaping/dma.toml", dma::small_writes, "Observation 10, Gbit/s of 4 KiB writes beside small ones";
    "3d", "shaping/dma.toml", dma::small_reads, "Observation 10, Gbit/s of 4 KiB reads beside small ones";
};
