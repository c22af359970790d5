//! The few messages of Perfetto's format that a trace needs. The tags are those of `perfetto_trace.proto`.

use std::io::{self, Write};

use prost::Message;

/// Children are shown by their ranks.
const EXPLICIT_ORDER: i32 = 3;

/// A file is any number of these in a row.
#[derive(Message)]
struct File {
    #[prost(message, optional, tag = "1")]
    packet: Option<Packet>,
}

#[derive(Message)]
struct Packet {
    #[prost(uint64, optional, tag = "8")]
    time_ns: Option<u64>,
    #[prost(uint32, tag = "10")]
    sequence: u32,
    #[prost(message, optional, tag = "11")]
    event: Option<Event>,
    #[prost(message, optional, tag = "60")]
    track: Option<Descriptor>,
}

#[derive(Message)]
struct Descriptor {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(uint64, tag = "5")]
    parent: u64,
    #[prost(message, optional, tag = "8")]
    counter: Option<()>,
    #[prost(int32, tag = "11")]
    order: i32,
    #[prost(int32, tag = "12")]
    rank: i32,
}

#[derive(Message)]
struct Argument {
    #[prost(uint64, optional, tag = "3")]
    value: Option<u64>,
    #[prost(string, tag = "10")]
    name: String,
}

pub(super) enum Kind {
    Begin = 1,
    End = 2,
    Instant = 3,
    Counter = 4,
}

#[derive(Message)]
pub(super) struct Event {
    #[prost(message, optional, tag = "4")]
    argument: Option<Argument>,
    #[prost(int32, tag = "9")]
    kind: i32,
    #[prost(uint64, tag = "11")]
    track: u64,
    #[prost(string, tag = "23")]
    name: String,
    #[prost(int64, optional, tag = "30")]
    count: Option<i64>,
    #[prost(fixed64, optional, tag = "47")]
    flow: Option<u64>,
    #[prost(fixed64, optional, tag = "48")]
    ended_flow: Option<u64>,
}

impl Event {
    pub(super) fn new(kind: Kind, track: u64) -> Self {
        Self { kind: kind as i32, track, ..Self::default() }
    }

    pub(super) fn named(self, name: &str, bytes: u32) -> Self {
        Self { name: name.into(), argument: Some(Argument { value: Some(bytes.into()), name: "bytes".into() }), ..self }
    }

    pub(super) fn in_flow(self, flow: Option<u64>) -> Self {
        Self { flow, ..self }
    }

    pub(super) fn ending(self, flow: u64) -> Self {
        Self { ended_flow: Some(flow), ..self }
    }

    pub(super) fn counting(self, count: i64) -> Self {
        Self { count: Some(count), ..self }
    }
}

/// What adds a track gives its id.
pub(super) struct Writer<'a> {
    out: &'a mut dyn Write,
    tracks: u64,
}

impl<'a> Writer<'a> {
    pub(super) fn new(out: &'a mut dyn Write) -> Self {
        Self { out, tracks: 0 }
    }

    fn write(&mut self, packet: Packet) -> io::Result<()> {
        self.out.write_all(&File { packet: Some(Packet { sequence: 1, ..packet }) }.encode_to_vec())
    }

    fn describe(&mut self, parent: u64, name: &str, counter: Option<()>) -> io::Result<u64> {
        self.tracks += 1;
        let (id, name) = (self.tracks, name.into());
        let track = Descriptor { id, name, parent, counter, order: EXPLICIT_ORDER, rank: id as i32 };
        self.write(Packet { track: Some(track), ..Packet::default() }).map(|()| id)
    }

    pub(super) fn group(&mut self, name: &str) -> io::Result<u64> {
        self.describe(0, name, None)
    }

    pub(super) fn track(&mut self, parent: u64, name: &str) -> io::Result<u64> {
        self.describe(parent, name, None)
    }

    pub(super) fn counter(&mut self, parent: u64, name: &str) -> io::Result<u64> {
        self.describe(parent, name, Some(()))
    }

    pub(super) fn event(&mut self, time_ns: u64, event: Event) -> io::Result<()> {
        self.write(Packet { time_ns: Some(time_ns), event: Some(event), ..Packet::default() })
    }
}
