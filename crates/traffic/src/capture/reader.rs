//! Streams the packets of a pcap or pcapng file, gzipped or not.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use fairlane_scenario::{Error, FilePath, Result};
use flate2::bufread::MultiGzDecoder;
use pcap_parser::{Block, PcapHeader};

use super::link_type;

/// No length in a file is believed beyond this, and a snap length sizes nothing.
const MAX_RECORD_BYTES: u32 = 16 << 20;
const MAX_INTERFACES: usize = 65_536;
const SECTION: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];
const PICOSECONDS: i128 = 1_000_000_000_000;

/// One captured packet.
pub struct Record<'a> {
    /// In picoseconds since 1970, if the file says.
    pub time: Option<i128>,
    /// Its original length.
    pub size: u32,
    /// Bytes at its end that were not captured.
    pub cut_bytes: u32,
    /// What was captured, behind an Ethernet header.
    pub frame: &'a [u8],
}

struct Interface {
    link_type: u16,
    snap_bytes: u32,
    ticks_per_second: u64,
    offset_seconds: i64,
}

enum Format {
    Pcap(PcapHeader),
    PcapNg { big_endian: bool, interfaces: Vec<Interface> },
}

enum Problem {
    /// The file ends within a record.
    CutOff,
    Damaged(String),
    LinkType(u16),
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::CutOff } else { Self::Damaged(error.to_string()) }
    }
}

fn damaged<T>(_: T) -> Problem {
    Problem::Damaged("its lengths do not agree with its content".into())
}

/// The bytes of one record at a time.
struct Input {
    reader: Box<dyn BufRead + Send>,
    record: Vec<u8>,
    /// Of the record, in the file once it is unzipped.
    offset: u64,
}

impl Input {
    /// Moves to the next record, unless the file ends here.
    fn advance(&mut self) -> io::Result<bool> {
        self.offset += self.record.len() as u64;
        self.record.clear();
        Ok(!self.reader.fill_buf()?.is_empty())
    }

    fn read_up_to(&mut self, bytes: u32) -> std::result::Result<(), Problem> {
        if bytes > MAX_RECORD_BYTES {
            return Err(Problem::Damaged(format!("it claims {bytes} bytes, and the limit is {MAX_RECORD_BYTES}")));
        }
        let have = self.record.len();
        self.record.resize(have.max(bytes as usize), 0);
        Ok(self.reader.read_exact(&mut self.record[have..])?)
    }

    fn word(&self, at: usize, big_endian: bool) -> u32 {
        let bytes = *self.record[at..].first_chunk().expect("it has been read");
        if big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) }
    }
}

/// An open capture.
pub struct CaptureReader {
    file: FilePath,
    input: Input,
    format: Format,
    frame: Vec<u8>,
    packets: u64,
    cut_off: bool,
}

/// A packet's time, original length and captured length.
type Lengths = (Option<i128>, u32, u32);

impl CaptureReader {
    /// Opens `file`, whatever its name says that it is.
    pub fn open(file: &FilePath) -> Result<Self> {
        let unreadable = |cause: io::Error| file.unreadable("the capture", cause);
        let mut plain = BufReader::with_capacity(1 << 16, File::open(&file.path).map_err(unreadable)?);
        let zipped = plain.fill_buf().map_err(unreadable)?.starts_with(&[0x1f, 0x8b]);
        let reader: Box<dyn BufRead + Send> = if zipped {
            Box::new(BufReader::with_capacity(1 << 16, MultiGzDecoder::new(plain)))
        } else {
            Box::new(plain)
        };
        let mut input = Input { reader, record: Vec::new(), offset: 0 };
        let format = Self::read_format(&mut input).map_err(|_| {
            Error::new(format!(
                "{} is not a capture: it does not start with a whole pcap or pcapng header",
                file.path.display()
            ))
            .at(&file.place, "")
            .remedy("save it as pcap or pcapng, gzipped or not; `editcap -F pcap` converts other formats")
        })?;
        Ok(Self { file: file.clone(), input, format, frame: Vec::new(), packets: 0, cut_off: false })
    }

    fn read_format(input: &mut Input) -> std::result::Result<Format, Problem> {
        input.read_up_to(24)?;
        if !input.record.starts_with(&SECTION) {
            return Ok(Format::Pcap(pcap_parser::parse_pcap_header(&input.record).map_err(damaged)?.1));
        }
        let (mut big_endian, mut interfaces) = (false, Vec::new());
        read_block(input, &mut big_endian, &mut interfaces, &mut Vec::new())?;
        Ok(Format::PcapNg { big_endian, interfaces })
    }

    /// The next packet. A file that is cut off ends at its last whole one.
    pub fn read(&mut self) -> Result<Option<Record<'_>>> {
        let (cause, remedy) = match self.read_packet() {
            Ok(None) => return Ok(None),
            Ok(Some((time, size, captured))) => {
                self.packets += 1;
                return Ok(Some(Record {
                    time,
                    size: size.max(captured),
                    cut_bytes: size.saturating_sub(captured),
                    frame: &self.frame,
                }));
            }
            Err(Problem::CutOff) => {
                self.cut_off = true;
                return Ok(None);
            }
            Err(Problem::Damaged(why)) => {
                (format!("is damaged: {why}"), "capture it again, or keep what is whole with `editcap`")
            }
            Err(Problem::LinkType(number)) => (
                format!("has link type {number}, which cannot be replayed"),
                "capture on Ethernet, raw IP, loopback or Linux's `any`",
            ),
        };
        let (path, number) = (self.file.path.display(), self.packets + 1);
        let cause = format!("in {path}, packet {number}, at offset {}, {cause}", self.input.offset);
        Err(Error::new(cause).at(&self.file.place, "").remedy(remedy))
    }

    /// What to tell the user, if the file turned out to be cut off.
    pub fn warning(&self) -> Option<String> {
        let (path, offset, packets) = (self.file.path.display(), self.input.offset, self.packets);
        self.cut_off.then(|| {
            format!("{path} is cut off in the record at offset {offset}; using the {packets} whole packets before it")
        })
    }

    fn read_packet(&mut self) -> std::result::Result<Option<Lengths>, Problem> {
        while !self.cut_off && self.input.advance()? {
            let packet = match &mut self.format {
                Format::Pcap(header) => Some(read_record(&mut self.input, header, &mut self.frame)?),
                Format::PcapNg { big_endian, interfaces } => {
                    read_block(&mut self.input, big_endian, interfaces, &mut self.frame)?
                }
            };
            if packet.is_some() {
                return Ok(packet);
            }
        }
        Ok(None)
    }
}

fn convert(link_type: u16, data: &[u8], frame: &mut Vec<u8>) -> std::result::Result<u32, Problem> {
    link_type::to_ethernet(link_type, data, frame).ok_or(Problem::LinkType(link_type))?;
    Ok(data.len() as u32)
}

fn read_record(input: &mut Input, header: &PcapHeader, frame: &mut Vec<u8>) -> std::result::Result<Lengths, Problem> {
    let header_bytes = if header.is_modified_format() { 24 } else { 16 };
    input.read_up_to(header_bytes)?;
    let [seconds, fraction, captured, size] = [0, 4, 8, 12].map(|at| input.word(at, header.is_bigendian()));
    input.read_up_to(captured.saturating_add(header_bytes))?;
    let time = i128::from(seconds) * PICOSECONDS
        + i128::from(fraction) * if header.is_nanosecond_precision() { 1000 } else { 1_000_000 };
    // The link type's high bits say whether frames keep their checksums.
    Ok((Some(time), size, convert(header.network.0 as u16, &input.record[header_bytes as usize..], frame)?))
}

fn read_block(
    input: &mut Input,
    big_endian: &mut bool,
    interfaces: &mut Vec<Interface>,
    frame: &mut Vec<u8>,
) -> std::result::Result<Option<Lengths>, Problem> {
    input.read_up_to(12)?;
    if input.record.starts_with(&SECTION) {
        *big_endian = input.record[8] == 0x1a;
        interfaces.clear();
    }
    let bytes = input.word(4, *big_endian);
    input.read_up_to(bytes)?;
    if bytes < 12 || input.word(bytes as usize - 4, *big_endian) != bytes {
        return Err(damaged(()));
    }
    const SECTION_INTERFACE_AND_PACKETS: [u32; 4] = [u32::from_be_bytes(SECTION), 1, 3, 6];
    if !SECTION_INTERFACE_AND_PACKETS.contains(&input.word(0, *big_endian)) {
        return Ok(None);
    }
    let parse = if *big_endian { pcap_parser::parse_block_be } else { pcap_parser::parse_block_le };
    let undescribed = || Problem::Damaged("its interface is not described".into());
    match parse(&input.record).map_err(damaged)?.1 {
        Block::InterfaceDescription(block) if interfaces.len() < MAX_INTERFACES => {
            let (base, power): (u64, _) = (if block.if_tsresol & 0x80 == 0 { 10 } else { 2 }, block.if_tsresol & 0x7f);
            let offset = block
                .options
                .iter()
                .find(|option| option.code.0 == 14)
                .and_then(|option| option.value().first_chunk().copied());
            interfaces.push(Interface {
                link_type: block.linktype.0 as u16,
                snap_bytes: if block.snaplen == 0 { u32::MAX } else { block.snaplen },
                ticks_per_second: base
                    .checked_pow(power.into())
                    .ok_or_else(|| Problem::Damaged("its unit of time is too fine".into()))?,
                offset_seconds: offset.map_or(0, if *big_endian { i64::from_be_bytes } else { i64::from_le_bytes }),
            });
            Ok(None)
        }
        Block::EnhancedPacket(block) => {
            let interface = interfaces.get(block.if_id as usize).ok_or_else(undescribed)?;
            let ticks = i128::from(block.ts_high) << 32 | i128::from(block.ts_low);
            let time = ticks * PICOSECONDS / i128::from(interface.ticks_per_second)
                + i128::from(interface.offset_seconds) * PICOSECONDS;
            let data = block.data.get(..block.caplen as usize).ok_or_else(|| damaged(()))?;
            Ok(Some((Some(time), block.origlen, convert(interface.link_type, data, frame)?)))
        }
        Block::SimplePacket(block) => {
            let interface = interfaces.first().ok_or_else(undescribed)?;
            let captured = block.data.len().min(block.origlen.min(interface.snap_bytes) as usize);
            Ok(Some((None, block.origlen, convert(interface.link_type, &block.data[..captured], frame)?)))
        }
        _ => Ok(None),
    }
}
