//! Sends: what may leave, and the frame that it leaves as.

use fairlane_kernel::Hart;
use fairlane_kernel::layout::Region;
use fairlane_scenario::{SendFrom, View};
use fairlane_traffic::{Flow, Headers, pspin};

use super::out_of_range;
use crate::{Nic, Run, Violation};

/// Headers are looked for in this many bytes.
const INSPECTED_BYTES: usize = 256;
/// What each packet of a put starts with: the destination, the offset and the whole length, then zeros.
const PUT_HEADER_BYTES: u32 = 32;
/// IEEE's first EtherType for local experiments.
const PUT_ETHERTYPE: [u8; 2] = [0x88, 0xb5];

/// What a run has sent. A put can be as long as its memory, so its frames are only made as they leave.
pub(crate) enum Sent {
    Frame(Vec<u8>),
    Put(Vec<u8>, Put),
}

/// What is left of a `spin_rdma_put`.
#[derive(Clone, Copy)]
pub struct Put {
    address: u32,
    bytes: u32,
    destination: u32,
    offset: u32,
    /// For data, in each packet.
    room_bytes: u32,
}

impl Put {
    /// Checks the call's arguments.
    pub fn new(hart: &Hart, address: u32, bytes: u32, destination: u32, mtu: u32) -> Result<Self, Violation> {
        if hart.readable_bytes(address) < bytes {
            return Err(out_of_range("spin_rdma_put", address, bytes));
        }
        Ok(Self { address, bytes, destination, offset: 0, room_bytes: mtu - PUT_HEADER_BYTES })
    }

    /// Whether nothing is left.
    pub fn is_done(&self) -> bool {
        self.offset == self.bytes
    }

    /// Completes its next `frame`, which holds a link header.
    pub fn next_frame(&mut self, hart: &Hart, frame: &mut Vec<u8>) {
        let Self { address, bytes, destination, offset, room_bytes } = *self;
        frame.splice(frame.len() - 2.., PUT_ETHERTYPE);
        frame.extend([destination, offset, bytes, 0, 0, 0, 0, 0].iter().flat_map(|word| word.to_be_bytes()));
        let (data_at, data_bytes) = (frame.len(), room_bytes.min(bytes - offset));
        frame.resize(data_at + data_bytes as usize, 0);
        hart.read(address + offset, &mut frame[data_at..]).expect("the whole range is readable");
        self.offset += data_bytes;
    }
}

impl Run {
    /// The oldest frame that has not left.
    pub(crate) fn next_frame(&mut self) -> Vec<u8> {
        match self.sent.pop_front().expect("a frame is kept for each packet") {
            Sent::Frame(frame) => frame,
            Sent::Put(header, mut put) => {
                let mut frame = header.clone();
                put.next_frame(&self.hart, &mut frame);
                if !put.is_done() {
                    self.sent.push_front(Sent::Put(header, put));
                }
                frame
            }
        }
    }
}

impl Nic<'_> {
    /// Gives the bytes that the link will carry.
    pub(super) fn send(&mut self, run: &mut Run, address: u32, bytes: u32) -> Result<u32, Violation> {
        let denied = || out_of_range("spin_send_packet", address, bytes);
        if run.hart.readable_bytes(address) < bytes {
            return Err(denied());
        }
        let mtu = self.scenario.device.mtu;
        if bytes > mtu.saturating_sub(run.hidden_bytes).max(run.hart.len(Region::Packet)) {
            return Err(Violation::TooLong { bytes, mtu });
        } else if bytes == 0 {
            return Ok(0);
        }
        let tenant = &self.tenants[run.job.tenant()];
        if tenant.send_from == SendFrom::Own {
            let mut start = [0; INSPECTED_BYTES];
            let start = &mut start[..INSPECTED_BYTES.min(bytes as usize)];
            run.hart.read(address, start).ok_or_else(denied)?;
            self.check_source(run, start, bytes)?;
        }
        if self.captures_egress() {
            let mut frame = if tenant.view == View::Ethernet { Vec::new() } else { self.reply_header(run) };
            let link_bytes = frame.len();
            frame.resize(link_bytes + bytes as usize, 0);
            run.hart.read(address, &mut frame[link_bytes..]).ok_or_else(denied)?;
            if tenant.view == View::Pspin {
                pspin::to_wire(&mut frame[link_bytes..], bytes as usize);
            }
            run.sent.push_back(Sent::Frame(frame));
        }
        Ok(bytes + run.hidden_bytes)
    }

    /// A tenant may answer its packet or pass it on, and may send what replies would bring back to it. Bytes that
    /// are no IP packet have no source to check.
    fn check_source(&self, run: &Run, start: &mut [u8], bytes: u32) -> Result<(), Violation> {
        let tenant = run.job.tenant();
        let view = self.tenants[tenant].view;
        if view == View::Pspin {
            pspin::to_wire(&mut start[..pspin::MAX_HEADER_BYTES.min(bytes as usize)], bytes as usize);
        }
        let headers = if view == View::Ethernet { Headers::of_frame(start) } else { Headers::of_ip(start) };
        if headers.flow.version == 0 && !headers.is_unresolved || headers.link_bytes + headers.ip_bytes > bytes as usize
        {
            return Ok(());
        }
        let received = self.traffic.flow(&run.job.packet);
        let sent = Flow {
            dst_mac: received.dst_mac,
            vlan: if view == View::Ethernet { headers.flow.vlan } else { received.vlan },
            ..headers.flow
        };
        let reply = sent.reversed();
        if headers.is_unresolved {
            Err(Violation::Unchecked)
        } else if reply == received || sent == received || self.traffic.matcher().may_provoke(tenant, &reply) {
            Ok(())
        } else {
            Err(Violation::Spoofed(sent))
        }
    }

    /// The packet's link header, reversed.
    fn reply_header(&self, run: &Run) -> Vec<u8> {
        let mut header = self.traffic.link_header(&run.job.packet).to_vec();
        header.resize(header.len().max(14), 0);
        header[..12].rotate_left(6);
        header
    }

    pub(super) fn put(&mut self, run: &mut Run, address: u32, bytes: u32, destination: u32) -> Result<u32, Violation> {
        let mtu = self.scenario.device.mtu;
        let put = Put::new(&run.hart, address, bytes, destination, mtu)?;
        if self.captures_egress() && !put.is_done() {
            run.sent.push_back(Sent::Put(self.reply_header(run), put));
        }
        Ok(bytes + bytes.div_ceil(put.room_bytes) * PUT_HEADER_BYTES)
    }
}
