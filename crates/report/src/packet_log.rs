//! The CSV file of `--packets`.

use std::io::{self, Write};

/// What became of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Outcome {
    Completed,
    Dropped,
    Faulted,
    InFlight,
    Unmatched,
}

/// One packet. What has not happened to it is `None`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct PacketRow {
    pub tenant: Option<usize>,
    pub size: u32,
    pub arrival_ns: u64,
    pub start_ns: Option<u64>,
    pub end_ns: Option<u64>,
    pub release_ns: Option<u64>,
    pub core: Option<u32>,
    pub outcome: Outcome,
}

/// Writes a row for each packet.
pub struct PacketLog<W: Write> {
    writer: csv::Writer<W>,
    names: Vec<String>,
}

impl<W: Write> PacketLog<W> {
    /// Writes the header.
    pub fn new<'a>(out: W, tenants: impl Iterator<Item = &'a str>) -> io::Result<Self> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
        writer.write_record(["tenant", "size", "arrival_ns", "start_ns", "end_ns", "release_ns", "core", "outcome"])?;
        Ok(Self { writer, names: tenants.map(crate::as_cell).collect() })
    }

    /// Adds a row.
    pub fn write(&mut self, row: &PacketRow) -> io::Result<()> {
        let name = row.tenant.map(|tenant| &self.names[tenant]);
        Ok(self.writer.serialize((
            name,
            row.size,
            row.arrival_ns,
            row.start_ns,
            row.end_ns,
            row.release_ns,
            row.core,
            row.outcome,
        ))?)
    }

    /// Writes what is buffered.
    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
