//! Files that a command writes. Each is written beside its place and moved there at the end, so that a command
//! that fails leaves what was there.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use fairlane_nic::MemoryImage;
use fairlane_scenario::{Error, Result, Scenario, in_real_folder};
use tempfile::TempPath;

/// A file under way.
pub struct Output {
    path: PathBuf,
    writer: BufWriter<Box<dyn Write>>,
    /// Absent for what cannot be replaced, such as a pipe or a device.
    temporary: Option<TempPath>,
}

/// Whether it is `-`.
pub fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-")
}

/// The one name of a file that may not exist yet.
pub fn identity(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| in_real_folder(path))
}

/// Standard output. A reader that has seen enough and gone, as `head` does, is no failure.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        forgive(io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        forgive(io::stdout().flush())
    }
}

fn forgive(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

impl Output {
    /// `-` is standard output.
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path).map_err(|cause| {
            // The cause itself would name the temporary file.
            let why = if cause.kind() == io::ErrorKind::NotFound {
                "no such folder".into()
            } else {
                cause.kind().to_string()
            };
            let error = Error::new(format!("cannot write {}: {why}", path.display()));
            let error = error.remedy("name a file in a folder that exists and that you may write to");
            if cause.kind() == io::ErrorKind::StorageFull { error.of_machine() } else { error }
        })
    }

    /// One for each path that is given.
    pub fn create_each<const N: usize>(paths: [Option<&Path>; N]) -> Result<[Option<Self>; N]> {
        let mut outputs = [const { None }; N];
        for (output, path) in outputs.iter_mut().zip(paths) {
            *output = path.map(Self::create).transpose()?;
        }
        Ok(outputs)
    }

    fn open(path: &Path) -> io::Result<Self> {
        let direct =
            |writer| Self { path: path.into(), writer: BufWriter::with_capacity(1 << 16, writer), temporary: None };
        let existing = fs::metadata(path).ok();
        if is_standard_output(path) {
            return Ok(direct(Box::new(Stdout)));
        } else if existing.as_ref().is_some_and(|existing| !existing.is_file()) || path.starts_with("/dev/stdout") {
            return Ok(direct(Box::new(File::options().append(true).open(path)?)));
        }
        let path = identity(path);
        let create = |name: &Path| File::options().write(true).create_new(true).open(name);
        let (file, temporary) = tempfile::Builder::new()
            .prefix(".fairlane")
            .make_in(path.parent().unwrap_or(Path::new(".")), create)?
            .into_parts();
        existing.map_or(Ok(()), |existing| file.set_permissions(existing.permissions()))?;
        Ok(Self { path, temporary: Some(temporary), ..direct(Box::new(file)) })
    }

    /// For what is written as it comes.
    pub fn writer(&mut self) -> &mut dyn Write {
        &mut self.writer
    }

    /// Writes a part of it.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).map_err(|cause| failed(&self.path, &cause))
    }

    /// Writes the rest of it.
    pub fn fill(mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Filled> {
        write(&mut self.writer).and_then(|()| self.writer.flush()).map_err(|cause| failed(&self.path, &cause))?;
        Ok(Filled(self))
    }
}

/// An output that is whole, and not yet in its place.
pub struct Filled(Output);

impl Filled {
    /// Moves it there.
    pub fn commit(self) -> Result<()> {
        let Output { path, temporary, .. } = self.0;
        temporary.map_or(Ok(()), |temporary| temporary.persist(&path).map_err(|cause| failed(&path, &cause.error)))
    }
}

/// Moves the outputs into their places, once all are whole.
pub fn commit(outputs: impl IntoIterator<Item = Result<Filled>>) -> Result<()> {
    outputs.into_iter().collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Filled::commit)
}

/// A tenant's memory, for the file that its scenario names.
pub fn image(image: &MemoryImage) -> Result<Filled> {
    Output::create(&image.file.path)?.fill(|mut out| image.write(&mut out))
}

fn failed(path: &Path, cause: &io::Error) -> Error {
    Error::new(format!("cannot write {}: {cause}", path.display()))
        .remedy("make room on its disk, or write it elsewhere")
        .of_machine()
}

/// Writes a whole file.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    Output::create(path)?.fill(|out| out.write_all(bytes))?.commit()
}

/// Writes to standard output.
pub fn print(text: &str) -> Result<()> {
    write(Path::new("-"), text.as_bytes())
}

/// Writes `value` as indented JSON and a newline.
pub fn json(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

/// Refuses outputs that would overwrite one another, or an input.
pub fn check_distinct<'a>(
    outputs: impl Iterator<Item = &'a Path>,
    inputs: impl Iterator<Item = &'a Path>,
) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    for output in outputs.filter(|output| fs::metadata(output).map_or(true, |existing| existing.is_file())) {
        if !seen.insert(identity(output)) {
            return Err(
                Error::new(format!("{} is named for two outputs", output.display())).remedy("give each its own file")
            );
        }
    }
    match inputs.filter(|_| !seen.is_empty()).find(|input| seen.contains(&identity(input))) {
        Some(input) => Err(Error::new(format!("{} is an input, and would be overwritten", input.display()))
            .remedy("write to another file")),
        None => Ok(()),
    }
}

/// Likewise, for a run with those `outputs`; and refuses memories that could not be saved.
pub fn check_run<'a>(scenario: &'a Scenario, outputs: impl Iterator<Item = &'a Path> + Clone) -> Result<()> {
    let saved = scenario.saved_files().map(|file| file.path.as_path());
    check_distinct(outputs.clone().chain(saved), scenario.input_files().chain([&*scenario.written.path]))?;
    // A tenant's memory may well be saved to the file that it was loaded from.
    check_distinct(outputs, scenario.loaded_files())?;
    scenario
        .saved_files()
        .try_for_each(|file| Output::create(&file.path).map(drop).map_err(|error| error.at(&file.place, "")))
}
