//! How much of a request one step does.

/// In bytes, for each kind of work.
pub(crate) struct Pieces {
    pub deflate: usize,
    pub inflate_input: usize,
    pub inflate_output: usize,
    /// GHASH pads each piece, so this is a whole number of blocks.
    pub cipher: usize,
    /// The sponge takes 72 bytes a permutation.
    pub hash: usize,
    pub search: usize,
}

impl Pieces {
    /// A few microseconds each. The deflate step that slides the window, once in 32 KiB, takes up to twice as long.
    pub const SHORT: Self =
        Self { deflate: 512, inflate_input: 512, inflate_output: 1024, cipher: 4096, hash: 14 * 72, search: 1024 };

    /// These lose little by being steps. The codecs' take some 100 µs, since zlib is slow at the end of its input, and
    /// with matches that reach back into an earlier step. The others' take a tenth of that.
    pub const LONG: Self = Self {
        deflate: 16 << 10,
        inflate_input: 40 << 10,
        inflate_output: 65 << 10,
        cipher: 8192,
        hash: 64 * 72,
        search: 8192,
    };

    /// The memory that any step needs.
    pub fn space_bytes(&self) -> usize {
        let deflate = self.deflate + crate::deflate::block_bytes(self.deflate);
        [deflate, self.inflate_input + self.inflate_output, self.cipher, self.hash]
            .into_iter()
            .fold(self.search, usize::max)
    }
}
