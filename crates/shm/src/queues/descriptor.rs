//! The entries of the two rings.

pub(super) const DESCRIPTOR_BYTES: usize = 128;
pub(super) const COMPLETION_BYTES: usize = 8;
/// The part of an entry that is in use: eight words, a key and a nonce.
pub(super) type Encoded = [u8; 80];

/// Bytes among a client's buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Span {
    pub offset: u32,
    pub bytes: u32,
}

/// What a request to AES takes besides its buffers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Cipher {
    key: [u8; 32],
    nonce: [u8; 16],
    key_bytes: u8,
    nonce_bytes: u8,
    /// Whether GCM opens, rather than seals.
    pub decrypts: bool,
}

impl Cipher {
    /// `None` if either is too long for any cipher.
    pub fn new(key: &[u8], nonce: &[u8], decrypts: bool) -> Option<Self> {
        let mut cipher =
            Self { key_bytes: key.len() as u8, nonce_bytes: nonce.len() as u8, decrypts, ..Self::default() };
        cipher.key.get_mut(..key.len())?.copy_from_slice(key);
        cipher.nonce.get_mut(..nonce.len())?.copy_from_slice(nonce);
        Some(cipher)
    }

    /// As it was given.
    pub fn key(&self) -> &[u8] {
        &self.key[..self.key_bytes.into()]
    }

    /// Likewise.
    pub fn nonce(&self) -> &[u8] {
        &self.nonce[..self.nonce_bytes.into()]
    }
}

/// A request.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Descriptor {
    pub input: Span,
    pub associated: Span,
    /// The room for output.
    pub output: Span,
    /// Where there is as much again, for what passes between stages.
    pub spare_offset: u32,
    pub cipher: Cipher,
}

impl Descriptor {
    /// The largest input.
    pub const MAX_INPUT_BYTES: u32 = 1 << 24;

    /// That room.
    pub fn spare(&self) -> Span {
        Span { offset: self.spare_offset, ..self.output }
    }

    #[inline]
    pub(super) fn encode(&self) -> Encoded {
        let Self { input, associated, output, spare_offset, cipher } = *self;
        let sizes = u32::from_le_bytes([cipher.key_bytes, cipher.nonce_bytes, cipher.decrypts.into(), 0]);
        let [input, associated, output] = [input, associated, output].map(|span| [span.offset, span.bytes]);
        let words = [input, associated, output, [spare_offset, sizes]].map(|pair| pair.map(u32::to_le_bytes));
        let mut encoded = [0; _];
        encoded[..32].copy_from_slice(words.as_flattened().as_flattened());
        encoded[32..64].copy_from_slice(&cipher.key);
        encoded[64..].copy_from_slice(&cipher.nonce);
        encoded
    }

    /// `None` if its key, its nonce or its flags make no sense.
    #[inline]
    pub(super) fn decode(encoded: &Encoded) -> Option<Self> {
        let word = |index: usize| u32::from_le_bytes(encoded.as_chunks().0[index]);
        let [input, associated, output] = [0, 2, 4].map(|at| Span { offset: word(at), bytes: word(at + 1) });
        let [key_bytes @ ..=32, nonce_bytes @ ..=16, flags @ ..=1, 0] = word(7).to_le_bytes() else { return None };
        let (key, nonce) = (*encoded[32..].first_chunk()?, *encoded.last_chunk()?);
        let cipher = Cipher { key, nonce, key_bytes, nonce_bytes, decrypts: flags == 1 };
        Some(Self { input, associated, output, spare_offset: word(6), cipher })
    }
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Status {
    Done = 0,
    Corrupt = 1,
    NoRoom = 2,
    BadKey = 3,
}

/// One word: the low 16 bits of its position plus one, which say that it has been written; its status; and its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Completion {
    pub status: Status,
    pub output_bytes: u32,
}

impl Completion {
    #[inline]
    pub(super) fn encode(self, position: u32) -> u64 {
        u64::from(position.wrapping_add(1) as u16) | (self.status as u64) << 16 | u64::from(self.output_bytes) << 32
    }

    /// `None` unless it is the one for that position.
    #[inline]
    pub(super) fn decode(word: u64, position: u32) -> Option<Self> {
        let status = match (word >> 16) as u16 {
            0 => Status::Done,
            2 => Status::NoRoom,
            3 => Status::BadKey,
            _ => Status::Corrupt,
        };
        (word as u16 == position.wrapping_add(1) as u16).then_some(Self { status, output_bytes: (word >> 32) as u32 })
    }
}
