//! Finds the source line of an address, from a kernel's debug information.

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use object::read::elf::ElfFile32;
use object::{Object, ObjectSection};

use crate::Kernel;

/// A kernel's table of source lines. Debug information that is missing or damaged finds nothing.
pub struct SourceLines<'a>(Option<addr2line::Context<EndianSlice<'a, LittleEndian>>>);

impl<'a> SourceLines<'a> {
    /// Reads the table.
    pub fn new(kernel: &'a Kernel) -> Self {
        let context = ElfFile32::<object::LittleEndian>::parse(kernel.file()).ok().and_then(|elf| {
            let section = |id: SectionId| {
                let data = elf.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
                data.map(|data| EndianSlice::new(data, LittleEndian))
            };
            addr2line::Context::from_dwarf(Dwarf::load(section).ok()?).ok()
        });
        Self(context)
    }

    /// `file:line` for `pc`, without the file's folder. For code inlined from the SDK, the line that called it.
    pub fn at(&self, pc: u32) -> Option<String> {
        let mut frames = self.0.as_ref()?.find_frames(pc.into()).skip_all_loads().ok()?;
        let mut found = None;
        while let Ok(Some(frame)) = frames.next() {
            let Some((path, line)) = frame.location.and_then(|place| place.file.zip(place.line)) else { continue };
            found = Some(format!("{}:{line}", path.rsplit('/').next().unwrap_or(path)));
            if !path.contains(SDK_FOLDER) {
                break;
            }
        }
        found
    }
}

/// What `fairlane cc` calls the SDK's folder in debug information.
const SDK_FOLDER: &str = "fairlane-sdk/";
