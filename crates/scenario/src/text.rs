//! Reads the files that a scenario names, within a limit.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::units::Bytes;

const MAX_TEXT_BYTES: u64 = 16 << 20;

/// The whole file, unless it is longer than `limit_bytes`.
pub fn read_bounded(path: &Path, limit_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(limit_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit_bytes {
        return Err(io::Error::other(format!("it is larger than the limit of {}", Bytes(limit_bytes))));
    }
    Ok(bytes)
}

/// `path`, with its folder under that folder's one name. The file need not exist.
pub fn in_real_folder(path: &Path) -> PathBuf {
    let found = || Some(std::fs::canonicalize(Path::new(".").join(path.parent()?)).ok()?.join(path.file_name()?));
    found().unwrap_or_else(|| path.into())
}

/// UTF-8, or what a byte-order mark says.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    let bytes = read_bounded(path, MAX_TEXT_BYTES)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
        return Err(io::Error::other(format!("line {line} is not UTF-8 text; save the file as UTF-8")));
    }
    Ok(text.into())
}
