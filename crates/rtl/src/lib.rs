//! The host's side of `rtl/fairlane_top.sv`: its register map, the files that are made from that, and the writes that
//! configure it for a scenario.

mod configuration;
pub mod map;
mod render;

pub use configuration::Configuration;
pub use render::files;
