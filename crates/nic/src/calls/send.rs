//! Sends: what may leave, and the frame that it leaves as.

use fairlane_kernel::layout::Region;
use fairlane_scenario::{SendFrom, View};
use fairlane_traffic::{Flow, Headers, pspin};

use super::{Transfer, out_of_range};
use crate::{Nic, Run, Violation};

/// Headers are looked for in this many bytes.
const INSPECTED_BYTES: usize = 256;
/// What each packet of a put starts with: the destination, the offset and the whole length, then zeros.
const PUT_HEADER_BYTES: u32 = 32;
/// IEEE's first EtherType for local experiments.
const PUT_ETHERTYPE: [u8; 2] = [0x88, 0xb5];

impl Nic<'_> {
    pub(super) fn send(&mut self, run: &mut Run, address: u32, bytes: u32) -> Result<Transfer, Violation> {
        let denied = || out_of_range("spin_send_packet", address, bytes);
        if run.hart.readable_bytes(address) < bytes {
            return Err(denied());
        }
        let mtu = self.scenario.device.mtu;
        if bytes > mtu.saturating_sub(run.hidden_bytes).max(run.hart.len(Region::Packet)) {
            return Err(Violation::TooLong { bytes, mtu });
        } else if bytes == 0 {
            return Ok(Transfer::packets(0, 0));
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
            run.frames.push_back(frame);
        }
        Ok(Transfer::packets(bytes + run.hidden_bytes, u32::MAX))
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
        if headers.flow.version == 0 || headers.link_bytes + headers.ip_bytes > bytes as usize {
            return Ok(());
        }
        let received = self.traffic.flow(&run.job.packet);
        let sent = Flow {
            dst_mac: received.dst_mac,
            vlan: if view == View::Ethernet { headers.flow.vlan } else { received.vlan },
            ..headers.flow
        };
        let reply = sent.reversed();
        if reply == received || sent == received || self.traffic.matcher().may_provoke(tenant, &reply) {
            return Ok(());
        }
        Err(Violation::Spoofed(sent))
    }

    /// The packet's link header, reversed.
    fn reply_header(&self, run: &Run) -> Vec<u8> {
        let mut header = self.traffic.link_header(&run.job.packet).to_vec();
        header.resize(header.len().max(14), 0);
        header[..12].rotate_left(6);
        header
    }

    pub(super) fn put(
        &mut self,
        run: &mut Run,
        address: u32,
        bytes: u32,
        destination: u32,
    ) -> Result<Transfer, Violation> {
        if run.hart.readable_bytes(address) < bytes {
            return Err(out_of_range("spin_rdma_put", address, bytes));
        }
        let mtu = self.scenario.device.mtu;
        let room = mtu - PUT_HEADER_BYTES;
        for offset in (0..if self.captures_egress() { bytes } else { 0 }).step_by(room as usize) {
            let mut frame = self.reply_header(run);
            frame.splice(frame.len() - 2.., PUT_ETHERTYPE);
            frame.extend([destination, offset, bytes, 0, 0, 0, 0, 0].iter().flat_map(|word| word.to_be_bytes()));
            let data_at = frame.len();
            frame.resize(data_at + room.min(bytes - offset) as usize, 0);
            run.hart.read(address + offset, &mut frame[data_at..]).expect("the whole range is readable");
            run.frames.push_back(frame);
        }
        Ok(Transfer::packets(bytes + bytes.div_ceil(room) * PUT_HEADER_BYTES, mtu))
    }
}
