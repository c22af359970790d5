//! Frames to and from captures.

use std::path::PathBuf;

use fairlane_traffic::PcapWriter;
use pyo3::prelude::*;

/// The file's header, and each record's, whose third word is its length.
const FILE_HEADER_BYTES: usize = 24;
const RECORD_HEADER_BYTES: usize = 16;

/// All at one time.
#[pyfunction]
pub fn write_capture(path: PathBuf, frames: Vec<Vec<u8>>) -> PyResult<()> {
    let mut bytes = Vec::new();
    let mut writer = PcapWriter::new(&mut bytes)?;
    frames.iter().try_for_each(|frame| writer.write(0, frame))?;
    Ok(std::fs::write(path, bytes)?)
}

/// Those that a [`PcapWriter`] has written.
pub fn frames(capture: &[u8]) -> Vec<Vec<u8>> {
    let mut rest = capture.get(FILE_HEADER_BYTES..).unwrap_or_default();
    let next = || {
        let header = rest.split_off(..RECORD_HEADER_BYTES)?;
        rest.split_off(..u32::from_le_bytes(*header[8..].first_chunk()?) as usize).map(Vec::from)
    };
    std::iter::from_fn(next).collect()
}
