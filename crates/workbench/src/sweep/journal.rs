//! The runs of a sweep that have ended, a line of JSON each, in the user's cache folder. It lets a sweep resume.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

use super::Outcome;

pub(super) struct Journal {
    path: PathBuf,
    file: File,
}

impl Journal {
    /// With the runs that it holds. `digest` is of all that the results depend on.
    pub(super) fn open(digest: blake3::Hash) -> Option<(Self, impl Iterator<Item = (usize, Outcome)>)> {
        let path = dirs::cache_dir()?.join("fairlane/sweeps").join(digest.to_string());
        fs::create_dir_all(path.parent()?).ok()?;
        let file = File::options().create(true).append(true).open(&path).ok()?;
        let lines = BufReader::new(File::open(&path).ok()?).split(b'\n').map_while(Result::ok);
        Some((Self { path, file }, lines.filter_map(|line| serde_json::from_slice(&line).ok())))
    }

    /// One that cannot be written only costs time.
    pub(super) fn add(&mut self, run: usize, outcome: &Outcome) {
        // A line starts with its newline, so that one which was cut short spoils no other.
        self.file.write_all(format!("\n{}", serde_json::json!((run, outcome))).as_bytes()).ok();
    }

    pub(super) fn remove(self) {
        fs::remove_file(self.path).ok();
    }
}
