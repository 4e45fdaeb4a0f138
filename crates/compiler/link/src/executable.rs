//! Writes a static RV32 executable.

use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

/// A section, and the segment that loads it.
pub struct Part<'a> {
    pub name: String,
    pub address: u32,
    pub contents: Contents<'a>,
}

#[derive(Clone, Copy)]
pub enum Contents<'a> {
    Code(&'a [u8]),
    Constants(&'a [u8]),
    Data(&'a [u8]),
    /// So many bytes that the loader leaves as they are.
    Room(u32),
    /// Data that has an address and is not loaded.
    Overlay(&'a [u8]),
    /// ELF notes, which have no address.
    Notes(&'a [u8]),
}

/// It is a function if it lies in code.
pub struct Symbol {
    pub name: String,
    pub address: u32,
    pub bytes: u32,
}

impl<'a> Contents<'a> {
    fn in_file(self) -> &'a [u8] {
        match self {
            Self::Code(it) | Self::Constants(it) | Self::Data(it) | Self::Overlay(it) | Self::Notes(it) => it,
            Self::Room(_) => &[],
        }
    }

    fn bytes(self) -> u64 {
        if let Self::Room(bytes) = self { bytes.into() } else { self.in_file().len() as u64 }
    }

    /// The type and the flags of its section, and the flags of its segment if it has one.
    fn kind(self) -> (u32, u32, Option<u32>) {
        let (writable, read_write) = (elf::SHF_ALLOC | elf::SHF_WRITE, Some(elf::PF_R | elf::PF_W));
        match self {
            Self::Code(_) => {
                (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR, Some(elf::PF_R | elf::PF_X))
            }
            Self::Constants(_) => (elf::SHT_PROGBITS, elf::SHF_ALLOC, Some(elf::PF_R)),
            Self::Data(_) => (elf::SHT_PROGBITS, writable, read_write),
            Self::Room(_) => (elf::SHT_NOBITS, writable, read_write),
            Self::Overlay(_) => (elf::SHT_PROGBITS, elf::SHF_WRITE, None),
            Self::Notes(_) => (elf::SHT_NOTE, 0, None),
        }
    }
}

impl Part<'_> {
    fn holds(&self, address: u32) -> bool {
        let offset = address.checked_sub(self.address).filter(|_| self.contents.kind().2.is_some());
        offset.is_some_and(|offset| u64::from(offset) < self.contents.bytes())
    }
}

pub fn write(parts: &[Part], symbols: &[Symbol], entry: u32) -> Vec<u8> {
    const ALIGNMENT: usize = 4;
    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, false, &mut file);

    writer.reserve_file_header();
    writer.reserve_program_headers(parts.iter().filter(|it| it.contents.kind().2.is_some()).count() as u32);
    let sections: Vec<_> = parts
        .iter()
        .map(|part| {
            let offset = writer.reserve(part.contents.in_file().len(), ALIGNMENT) as u64;
            (writer.add_section_name(part.name.as_bytes()), writer.reserve_section_index(), offset)
        })
        .collect();
    let table: Vec<_> = symbols
        .iter()
        .map(|symbol| {
            let home = parts.iter().position(|part| part.holds(symbol.address));
            let is_code = home.is_some_and(|index| matches!(parts[index].contents, Contents::Code(_)));
            let section = home.map(|index| sections[index].1);
            writer.reserve_symbol_index(section);
            Sym {
                name: Some(writer.add_string(symbol.name.as_bytes())),
                section,
                st_info: elf::STB_GLOBAL << 4 | if is_code { elf::STT_FUNC } else { elf::STT_OBJECT },
                st_other: elf::STV_DEFAULT,
                st_shndx: elf::SHN_ABS,
                st_value: symbol.address.into(),
                st_size: symbol.bytes.into(),
            }
        })
        .collect();
    if !table.is_empty() {
        writer.reserve_symtab_section_index();
        writer.reserve_symtab();
        writer.reserve_strtab_section_index();
        writer.reserve_strtab();
    }
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let header = FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_EXEC,
        e_machine: elf::EM_RISCV,
        e_entry: entry.into(),
        e_flags: 0,
    };
    writer.write_file_header(&header).expect("a vector grows");
    writer.write_align_program_headers();
    for (part, &(_, _, p_offset)) in parts.iter().zip(&sections) {
        let Some(p_flags) = part.contents.kind().2 else { continue };
        writer.write_program_header(&ProgramHeader {
            p_type: elf::PT_LOAD,
            p_flags,
            p_offset,
            p_vaddr: part.address.into(),
            p_paddr: part.address.into(),
            p_filesz: part.contents.in_file().len() as u64,
            p_memsz: part.contents.bytes(),
            p_align: 1,
        });
    }
    for part in parts {
        writer.write_align(ALIGNMENT);
        writer.write(part.contents.in_file());
    }
    if !table.is_empty() {
        writer.write_null_symbol();
        table.iter().for_each(|symbol| writer.write_symbol(symbol));
        writer.write_strtab();
    }
    writer.write_shstrtab();
    writer.write_null_section_header();
    for (part, &(name, _, sh_offset)) in parts.iter().zip(&sections) {
        let (sh_type, flags, _) = part.contents.kind();
        writer.write_section_header(&SectionHeader {
            name: Some(name),
            sh_type,
            sh_flags: flags.into(),
            sh_addr: part.address.into(),
            sh_offset,
            sh_size: part.contents.bytes(),
            sh_link: 0,
            sh_info: 0,
            sh_addralign: if sh_type == elf::SHT_NOTE { ALIGNMENT as u64 } else { 1 },
            sh_entsize: 0,
        });
    }
    // Only the null symbol is local.
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    file
}
