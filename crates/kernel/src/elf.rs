//! Reads a kernel from an ELF file that a tenant may have forged.

use object::read::elf::{ElfFile32, FileHeader, ProgramHeader};
use object::{Architecture, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolKind};

use crate::isa::decode;
use crate::layout::{ABI_VERSION, MAX_CODE_BYTES, MAX_REGION_BYTES, Region};

/// Why a file is not a kernel.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum LoadError {
    #[error("it is not an ELF file")]
    NotElf,
    #[error("it is not for 32-bit little-endian RISC-V")]
    WrongMachine,
    #[error("it is cut off or damaged: {0}")]
    Damaged(String),
    #[error("it is an object file or a library, not a linked kernel")]
    NotLinked,
    #[error("it has no Fairlane note, so it was not linked against this SDK")]
    NoNote,
    #[error("it is for version {0} of the kernel interface, and this program has version {ABI_VERSION}")]
    Version(u32),
    #[error("its segment of {bytes} bytes at {address:#010x} lies outside the memory map")]
    Segment { address: u32, bytes: u32 },
    #[error("its code is {0} bytes, and the limit is {MAX_CODE_BYTES}")]
    CodeSize(u32),
}

impl From<object::Error> for LoadError {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// Symbols may share their bytes, so without a bound a small file could name gigabytes.
const MAX_NAME_BYTES: usize = 256;

#[derive(Debug)]
struct Symbol {
    address: u32,
    name: String,
    /// A function or a global label, as opposed to a local label within one.
    names_function: bool,
}

/// A kernel binary, checked against the memory map.
#[derive(Debug, Default)]
pub struct Kernel {
    file: Vec<u8>,
    code: Vec<u8>,
    constants: Vec<u8>,
    globals: Vec<u8>,
    globals_bytes: u32,
    handler_data: Vec<u8>,
    /// Those in the code, by address.
    symbols: Vec<Symbol>,
}

impl Kernel {
    /// Checks and unpacks an ELF file.
    pub fn load(file: Vec<u8>) -> Result<Self, LoadError> {
        match *file {
            [0x7f, b'E', b'L', b'F', class, order, ..] if (class, order) != (1, 1) => {
                return Err(LoadError::WrongMachine);
            }
            [0x7f, b'E', b'L', b'F', ..] => {}
            _ => return Err(LoadError::NotElf),
        }
        let elf = ElfFile32::<LittleEndian>::parse(&*file)?;
        if elf.architecture() != Architecture::Riscv32 {
            return Err(LoadError::WrongMachine);
        } else if elf.kind() != ObjectKind::Executable {
            return Err(LoadError::NotLinked);
        }
        let note = elf.section_by_name(".note.fairlane").ok_or(LoadError::NoNote)?;
        match note.data()?.last_chunk().map(|&word| u32::from_le_bytes(word)) {
            Some(ABI_VERSION) => {}
            other => return Err(other.map_or(LoadError::NoNote, LoadError::Version)),
        }
        let mut kernel = Self::default();
        let mut loaded = Vec::new();
        for segment in elf.elf_header().program_headers(LittleEndian, &*file)? {
            let (address, bytes) = (segment.p_vaddr(LittleEndian), segment.p_memsz(LittleEndian));
            if segment.p_type(LittleEndian) == object::elf::PT_LOAD && bytes > 0 {
                let data = segment.data(LittleEndian, &*file);
                let data = data.map_err(|()| LoadError::Damaged("a segment lies past its end".into()))?;
                if loaded.contains(&address) {
                    return Err(LoadError::Segment { address, bytes });
                }
                loaded.push(address);
                kernel.place(address, bytes, data)?;
            }
        }
        for symbol in elf.symbols() {
            let (address, name) = (symbol.address() as u32, symbol.name_bytes()?);
            let in_code = address.wrapping_sub(Region::Code.start()) < kernel.code.len() as u32 && address % 2 == 0;
            // Assemblers add `$x` and `.L` symbols of their own.
            if in_code && name.len() <= MAX_NAME_BYTES && !matches!(name.first(), None | Some(b'$' | b'.')) {
                let names_function = symbol.is_global() || symbol.kind() == SymbolKind::Text && symbol.size() > 0;
                kernel.symbols.push(Symbol { address, name: String::from_utf8_lossy(name).into(), names_function });
            }
        }
        kernel.symbols.sort_by_key(|symbol| symbol.address);
        Ok(Self { file, ..kernel })
    }

    /// A kernel of bare instructions, with no data and no symbols.
    pub fn from_code(code: &[u8]) -> Result<Self, LoadError> {
        let mut kernel = Self::default();
        kernel.place(Region::Code.start(), code.len().try_into().unwrap_or(u32::MAX), code)?;
        Ok(kernel)
    }

    fn place(&mut self, address: u32, bytes: u32, data: &[u8]) -> Result<(), LoadError> {
        let region = Region::of(address).filter(|region| region.start() == address && bytes <= MAX_REGION_BYTES);
        let whole = data.len() == bytes as usize;
        match region {
            Some(Region::Code) if bytes > MAX_CODE_BYTES => return Err(LoadError::CodeSize(bytes)),
            Some(Region::Code) if whole => self.code = data.into(),
            Some(Region::Constants) if whole => self.constants = data.into(),
            Some(Region::Globals) if data.len() <= bytes as usize => {
                (self.globals, self.globals_bytes) = (data.into(), bytes)
            }
            Some(Region::Handler) if data.len() <= bytes as usize => self.handler_data = data.into(),
            _ => return Err(LoadError::Segment { address, bytes }),
        }
        Ok(())
    }

    /// The ELF file.
    pub fn file(&self) -> &[u8] {
        &self.file
    }

    /// Its instructions.
    #[inline]
    pub fn code(&self) -> &[u8] {
        &self.code
    }

    /// Its read-only data.
    #[inline]
    pub fn constants(&self) -> &[u8] {
        &self.constants
    }

    /// Its initialised globals. The rest start as zeros.
    pub fn globals(&self) -> &[u8] {
        &self.globals
    }

    /// The size of all its globals.
    pub fn globals_bytes(&self) -> u32 {
        self.globals_bytes
    }

    /// What `handler_mem` starts with: the section `.l2_handler_data`.
    pub fn handler_data(&self) -> &[u8] {
        &self.handler_data
    }

    /// The name and address of each symbol in the code.
    pub fn symbols(&self) -> impl Iterator<Item = (&str, u32)> {
        self.symbols.iter().map(|symbol| (symbol.name.as_str(), symbol.address))
    }

    /// The name and address of the function that `pc` is in.
    pub fn function_at(&self, pc: u32) -> Option<(&str, u32)> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= pc)];
        let symbol = before.iter().rfind(|symbol| symbol.names_function).or(before.last())?;
        Some((&symbol.name, symbol.address))
    }

    /// The instruction at `pc`, as an assembler writes it.
    pub fn disassemble(&self, pc: u32) -> Option<String> {
        let code = self.code.get(pc.wrapping_sub(Region::Code.start()) as usize..)?;
        (!code.is_empty()).then(|| decode(code).to_string())
    }
}
