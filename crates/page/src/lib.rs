//! Results as one HTML page. It has no script and loads nothing, and each chart is an SVG figure that can be saved.

mod chart;
mod page;
mod report;
mod scale;

pub use chart::{Chart, MOST_SERIES, Point, Series, Style};
pub use page::{Page, Verdict};
pub use report::of_report;
pub use scale::Axis;
