//! A CSV row for each thing that a scheduler is told or decides.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

/// What a scheduler shares out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Scheduled {
    #[default]
    Cores,
    Egress,
}

/// One of the calls of a scheduler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Step {
    #[default]
    Wake,
    Sleep,
    Dispatch,
    Start,
    Finish,
}

/// A row. `docs/rtl.md` explains the columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Decision {
    pub cycle: u64,
    pub resource: Scheduled,
    pub event: Step,
    pub queue: usize,
    pub last: Option<bool>,
    pub cost: Option<u64>,
    pub estimate: Option<u64>,
    pub from_floor: Option<bool>,
}

/// Writes them as they come.
pub struct DecisionLog<W: Write>(csv::Writer<W>);

impl<W: Write> DecisionLog<W> {
    /// Starts with the names of the columns.
    pub fn new(out: W) -> io::Result<Self> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
        writer.write_record(["cycle", "resource", "event", "queue", "last", "cost", "estimate", "from_floor"])?;
        Ok(Self(writer))
    }

    /// Also flushes them.
    pub fn write(&mut self, rows: impl IntoIterator<Item = Decision>) -> io::Result<()> {
        rows.into_iter().try_for_each(|row| self.0.serialize(row))?;
        self.0.flush()
    }
}
