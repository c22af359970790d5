//! `printf`, and the bounded log that it writes to.

use fairlane_kernel::Hart;
use fairlane_report::EventKind;

use crate::Violation;

/// One call reads no more of its format, and writes no more.
const MAX_PRINT_BYTES: usize = 1024;

/// What tenants' logs may take, each and together.
const LOG_BYTES: usize = 64 << 10;
const ALL_LOGS_BYTES: usize = 16 << 20;

/// What one tenant has printed.
#[derive(Clone)]
pub struct Log {
    bytes: Vec<u8>,
    limit_bytes: usize,
    dropped_bytes: u64,
}

impl Log {
    /// The log of one among so many `tenants`.
    pub fn new(tenants: usize) -> Self {
        Self { bytes: Vec::new(), limit_bytes: LOG_BYTES.min(ALL_LOGS_BYTES / tenants.max(1)), dropped_bytes: 0 }
    }

    /// Adds what was printed `later`, and drops the oldest text to make room.
    pub fn absorb(&mut self, later: &Self) {
        self.bytes.extend_from_slice(&later.bytes);
        let excess = self.bytes.len().saturating_sub(later.limit_bytes);
        self.bytes.drain(..excess);
        self.dropped_bytes += later.dropped_bytes + excess as u64;
    }

    /// Gives the number of bytes read and written, which is what the call costs.
    pub(super) fn print(&mut self, hart: &mut Hart, format: u32, arguments: u32) -> Result<u32, Violation> {
        let format = string(hart, format, MAX_PRINT_BYTES)?;
        let text = Printer { hart, arguments, text: Vec::new() }.print(&format)?;
        let kept = text.len().min(self.limit_bytes - self.bytes.len());
        self.bytes.extend_from_slice(&text[..kept]);
        self.dropped_bytes += (text.len() - kept) as u64;
        hart.set_result(text.len() as u32);
        Ok((format.len() + text.len()) as u32)
    }

    /// As the report has it.
    pub fn report(&self) -> fairlane_report::Log {
        fairlane_report::Log { text: String::from_utf8_lossy(&self.bytes).into(), dropped_bytes: self.dropped_bytes }
    }
}

fn read<const N: usize>(hart: &Hart, address: u32) -> Result<[u8; N], Violation> {
    let mut bytes = [0; N];
    hart.read(address, &mut bytes).ok_or(Violation::Range {
        call: "printf's read",
        kind: EventKind::MemoryFault,
        address,
        bytes: N as u32,
    })?;
    Ok(bytes)
}

fn string(hart: &Hart, address: u32, limit_bytes: usize) -> Result<Vec<u8>, Violation> {
    let bytes = (0..limit_bytes as u32).map(|at| read(hart, address.wrapping_add(at)).map(|[byte]| byte));
    bytes.take_while(|byte| !matches!(byte, Ok(0))).collect()
}

/// Takes the bytes at the start of `format` that are in `set`.
fn take<'a>(format: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let (taken, rest) = format.split_at(format.iter().take_while(|byte| set.contains(byte)).count());
    *format = rest;
    taken
}

struct Printer<'a> {
    hart: &'a Hart,
    /// A `va_list`: the address of the next argument.
    arguments: u32,
    text: Vec<u8>,
}

impl Printer<'_> {
    fn argument(&mut self, wide: bool) -> Result<u64, Violation> {
        let address = if wide { self.arguments.wrapping_add(7) & !7 } else { self.arguments };
        self.arguments = address.wrapping_add(if wide { 8 } else { 4 });
        Ok(if wide {
            u64::from_le_bytes(read(self.hart, address)?)
        } else {
            u32::from_le_bytes(read(self.hart, address)?).into()
        })
    }

    /// A width or a precision.
    fn number(&mut self, format: &mut &[u8]) -> Result<i32, Violation> {
        let limit = MAX_PRINT_BYTES as i32;
        if take(format, b"*").is_empty() {
            return Ok(take(format, b"0123456789")
                .iter()
                .fold(0, |number, digit| limit.min(10 * number + i32::from(digit - b'0'))));
        }
        Ok((self.argument(false)? as i32).clamp(-limit, limit))
    }

    fn print(mut self, mut format: &[u8]) -> Result<Vec<u8>, Violation> {
        while let Some(&byte) = format.split_off_first().filter(|_| self.text.len() < MAX_PRINT_BYTES) {
            if byte == b'%' { self.convert(&mut format)? } else { self.text.push(byte) }
        }
        self.text.truncate(MAX_PRINT_BYTES);
        Ok(self.text)
    }

    fn convert(&mut self, format: &mut &[u8]) -> Result<(), Violation> {
        let (whole, flags) = (*format, take(format, b"-+ #0"));
        let (has, width) = (|flag| flags.contains(&flag), self.number(format)?);
        let precision = if take(format, b".").is_empty() { None } else { usize::try_from(self.number(format)?).ok() };
        let bits = match take(format, b"hlzjt") {
            b"hh" => 8,
            b"h" => 16,
            b"ll" | b"j" => 64,
            _ => 32,
        };
        let conversion = format.split_off_first().copied().unwrap_or(b'%');
        let (prefix, body) = match conversion {
            b'%' => ("", vec![b'%']),
            b'c' => ("", vec![self.argument(false)? as u8]),
            b's' => {
                let address = self.argument(false)? as u32;
                ("", string(self.hart, address, precision.unwrap_or(MAX_PRINT_BYTES))?)
            }
            b'd' | b'i' | b'u' | b'x' | b'X' | b'o' | b'p' => {
                let high = self.argument(bits == 64)? << (64 - bits);
                let (unsigned, signed) = (high >> (64 - bits), high.cast_signed() >> (64 - bits));
                let marked = |prefix| if has(b'#') && unsigned != 0 { prefix } else { "" };
                let (prefix, digits) = match conversion {
                    b'u' => ("", unsigned.to_string()),
                    b'x' => (marked("0x"), format!("{unsigned:x}")),
                    b'X' => (marked("0X"), format!("{unsigned:X}")),
                    b'o' => (marked("0"), format!("{unsigned:o}")),
                    b'p' => ("0x", format!("{unsigned:x}")),
                    _ => {
                        let sign =
                            [(signed < 0, "-"), (has(b'+'), "+"), (has(b' '), " ")].into_iter().find(|sign| sign.0);
                        (sign.map_or("", |sign| sign.1), signed.unsigned_abs().to_string())
                    }
                };
                let zero_padded = has(b'0') && !has(b'-') && width > 0;
                let least =
                    precision.unwrap_or(if zero_padded { (width as usize).saturating_sub(prefix.len()) } else { 0 });
                (prefix, format!("{digits:0>least$}").into_bytes())
            }
            // What it does not know is printed as it stands. A float's argument is passed over.
            _ => {
                if b"fFeEgGaA".contains(&conversion) {
                    self.argument(true)?;
                }
                ("%", whole[..whole.len() - format.len()].to_vec())
            }
        };
        let padding = vec![b' '; (width.unsigned_abs() as usize).saturating_sub(prefix.len() + body.len())];
        let (before, after) = if has(b'-') || width < 0 { (&[][..], &padding[..]) } else { (&padding[..], &[][..]) };
        self.text.extend([before, prefix.as_bytes(), &body, after].concat());
        Ok(())
    }
}
