//! A device's PCIe link, and the rings that the host's requests come on. `presets/pspin.toml` explains each key.
#![allow(missing_docs)]

use crate::device::{power_of_two, size};
use crate::fields::Fields;
use crate::units::Time;
use crate::{Error, Result};

const DELAYS: std::ops::RangeInclusive<Time> = Time(0)..=Time(100_000_000);

#[derive(Clone, Copy, Debug)]
pub struct Pcie {
    pub generation: u32,
    pub lanes: u32,
    pub max_payload: u32,
    pub max_read_request: u32,
    pub tags: u32,
    pub header_credits: u32,
    pub data_credits: u32,
    pub latency: Time,
    pub partial_write: Time,
    pub send_queue: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Rings {
    pub entries: u32,
    pub descriptor: u32,
    pub completion: u32,
    pub turn: u32,
    pub buffer: u32,
}

impl Pcie {
    /// A data credit is for this many bytes.
    pub const CREDIT_BYTES: u32 = 16;

    /// `None` for a link of no lanes.
    pub(crate) fn read(fields: &mut Fields) -> Result<Option<Self>> {
        let (generation, lanes) = (fields.require("generation", 1..=5)?, fields.require("lanes", 0..=16u32)?);
        if lanes != 0 && !lanes.is_power_of_two() {
            let error = Error::new(format!("no link has {lanes} lanes")).at(fields.place("lanes"), "");
            return Err(error.remedy("choose 1, 2, 4, 8 or 16"));
        }
        let max_payload = power_of_two(fields, "max_payload", 128, 4096)?;
        let pcie = Self {
            generation,
            lanes,
            max_payload,
            max_read_request: power_of_two(fields, "max_read_request", 128, 4096)?,
            tags: fields.require("tags", 1..=1024)?,
            header_credits: fields.require("header_credits", 1..=2048)?,
            data_credits: fields.require("data_credits", max_payload / Self::CREDIT_BYTES..=32_768)?,
            latency: fields.require("latency", DELAYS)?,
            partial_write: fields.require("partial_write", DELAYS)?,
            send_queue: size(fields, "send_queue", 0, 1 << 20)? as u32,
        };
        Ok((lanes > 0).then_some(pcie))
    }
}

impl Rings {
    pub(crate) fn read(fields: &mut Fields) -> Result<Self> {
        Ok(Self {
            entries: fields.require("entries", 32..=4096)?,
            descriptor: size(fields, "descriptor", 1, 256)? as u32,
            completion: size(fields, "completion", 1, 256)? as u32,
            turn: size(fields, "turn", 128, 1 << 20)? as u32,
            buffer: size(fields, "buffer", 1024, 16 << 20)? as u32,
        })
    }
}
