//! Bytes that an engine has to move.

use fairlane_sched::Fragmenter;

/// Where a transfer goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Route {
    /// To the wire.
    #[default]
    Egress,
    /// From device memory to the host's.
    ToHost,
    /// From the host's memory to the device's.
    FromHost,
    /// Within the device.
    Local,
    /// Through an accelerator, which no engine moves.
    Accelerator,
}

/// What is left of one transfer. On its way to the wire it is one or more packets, which leave whole however the
/// transfer is cut.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transfer {
    /// Where it goes.
    pub route: Route,
    left_bytes: u32,
    /// The size of the packet that it is in the middle of, and what is left of that.
    packet_bytes: u32,
    packet_left_bytes: u32,
}

impl Transfer {
    /// One DMA, or one packet.
    #[inline]
    pub fn whole(route: Route, bytes: u32) -> Self {
        Self { route, left_bytes: bytes, packet_bytes: bytes, packet_left_bytes: bytes }
    }

    /// All packets but the last have `packet_bytes`.
    #[inline]
    pub fn packets(bytes: u32, packet_bytes: u32) -> Self {
        Self { left_bytes: bytes, ..Self::whole(Route::Egress, packet_bytes.min(bytes)) }
    }

    /// Whether nothing is left.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.left_bytes == 0
    }

    /// The size of its next piece.
    #[inline]
    pub fn piece_bytes(&self, fragmenter: Fragmenter) -> u32 {
        fragmenter.next(self.left_bytes.min(self.packet_left_bytes))
    }

    /// Moves a piece, and gives the size of the packet that this completes, if any.
    #[inline]
    pub fn advance(&mut self, piece_bytes: u32) -> Option<u32> {
        self.left_bytes -= piece_bytes;
        self.packet_left_bytes -= piece_bytes;
        let finished = (self.packet_left_bytes == 0 && piece_bytes > 0).then_some(self.packet_bytes)?;
        self.packet_bytes = finished.min(self.left_bytes);
        self.packet_left_bytes = self.packet_bytes;
        Some(finished)
    }

    /// Gives up what is left.
    pub fn cancel(&mut self) {
        *self = Self::whole(self.route, 0);
    }

    /// Takes its next piece away, as a transfer of its own.
    pub fn split_off(&mut self, fragmenter: Fragmenter) -> Self {
        let piece = Self { left_bytes: self.piece_bytes(fragmenter), ..*self };
        self.advance(piece.left_bytes);
        piece
    }
}
