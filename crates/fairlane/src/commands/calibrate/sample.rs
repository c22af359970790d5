//! The data that an accelerator is measured on.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use fairlane_scenario::{Error, Result};

/// All the requests of one size have no more than this together.
pub const BYTES: usize = 4 << 20;
/// A sample is repeated, and `deflate` would find a shorter one again.
const LEAST_BYTES: usize = 32 << 10;

/// The start of a file.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut sample = Vec::new();
    let cause = match File::open(path).and_then(|file| file.take(BYTES as u64).read_to_end(&mut sample)) {
        Ok(LEAST_BYTES..) => return Ok(sample),
        Ok(bytes) => format!("it has {bytes} bytes, and fewer than {LEAST_BYTES} would make a codec seem too fast"),
        Err(cause) => cause.to_string(),
    };
    Err(Error::new(format!("cannot use the sample {}: {cause}", path.display()))
        .remedy("name a file of data like the tenants', or leave `--sample` out"))
}

/// Like those of a web server.
pub fn log_lines() -> Vec<u8> {
    let (mut lines, mut noise) = (Vec::new(), blake3::Hasher::new().finalize_xof());
    let paths = ["/", "/cart", "/search?q=", "/product/", "/static/style.css", "/api/v1/orders/", "/login", "/health"];
    for time in 0.. {
        let mut bytes = [0; 8];
        noise.fill(&mut bytes);
        let [high, low, path, item, status, size, spent, _] = bytes.map(usize::from);
        let (path, status) = (paths[path % paths.len()], [200, 200, 200, 304, 404][status % 5]);
        writeln!(
            lines,
            "{} 10.0.{high}.{low} GET {path}{item} {status} {} {spent}ms",
            1_700_000_000 + time / 7,
            size * item
        )
        .ok();
        if lines.len() >= BYTES {
            break;
        }
    }
    lines
}
