//! Compiled kernels, in the user's cache folder: one file for each source and compiler. It holds a line of JSON
//! with the digest of every file that was read and of the binary, and then the binary.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, time::SystemTime};

use super::{Compiled, FLAGS, LINK_FLAGS, sdk};

type Header = (Vec<(PathBuf, String)>, String);

pub(super) struct Entry(PathBuf);

fn digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_string()
}

impl Entry {
    pub(super) fn new(compiler: &Path, source: &Path) -> Option<Self> {
        let (installed, source) = (fs::metadata(compiler).ok()?, std::path::absolute(source).ok()?);
        let key = (compiler, installed.len(), installed.modified().ok()?, source, FLAGS, LINK_FLAGS, sdk::FILES);
        Some(Self(dirs::cache_dir()?.join("fairlane/kernels").join(digest(&serde_json::to_vec(&key).ok()?))))
    }

    pub(super) fn read(&self) -> Option<Vec<u8>> {
        let mut bytes = fs::read(&self.0).ok()?;
        let binary = bytes.split_off(bytes.iter().position(|&byte| byte == b'\n')? + 1);
        let (files, whole): Header = serde_json::from_slice(&bytes).ok()?;
        let unchanged = files.iter().all(|(path, then)| fs::read(path).is_ok_and(|now| digest(&now) == *then));
        (unchanged && digest(&binary) == whole).then_some(binary)
    }

    /// Does nothing if a file has changed since the compiler `started`, as the binary may then be of the old one.
    pub(super) fn write(&self, compiled: &Compiled, started: SystemTime) -> Option<()> {
        let describe = |path: &PathBuf| {
            let content = digest(&fs::read(path).ok()?);
            let modified = fs::metadata(path).ok()?.modified().ok()?;
            (!(started..=SystemTime::now()).contains(&modified)).then_some((std::path::absolute(path).ok()?, content))
        };
        let files =
            compiled.dependencies.iter().map(describe).collect::<Option<Vec<_>>>().filter(|files| !files.is_empty())?;
        let (header, folder): (Header, _) = ((files, digest(&compiled.binary)), self.0.parent()?);
        fs::create_dir_all(folder).ok()?;
        let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
        file.write_all(&[&serde_json::to_vec(&header).ok()?, &b"\n"[..], &compiled.binary].concat()).ok()?;
        file.persist(&self.0).ok().map(drop)
    }
}
