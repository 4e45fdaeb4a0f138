//! Reads the linker's output, and writes kernels as an ELF file for other tools.

use std::collections::HashSet;

use coralnpu_image::{Kernel, MemoryMap, Segment};
use object::elf::{self, FileHeader32, ProgramHeader32, SectionHeader32, Sym32};
use object::read::elf::ElfFile32;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, U16, U32, bytes_of, bytes_of_slice};

use crate::ENTRY_SYMBOL;

/// The two sections that the linker script makes.
pub(crate) struct Linked {
    pub code: Vec<u8>,
    pub data: Vec<u8>,
    /// The address of the dispatch's function.
    pub entry: u32,
}

pub(crate) fn read(bytes: &[u8]) -> Option<Linked> {
    let file = ElfFile32::<LittleEndian>::parse(bytes).ok()?;
    let contents = |name| {
        let section = file.section_by_name(name)?;
        let mut contents = section.data().ok()?.to_vec();
        // A section of zeros alone has a size but no bytes in the file.
        contents.resize(section.size() as usize, 0);
        Some(contents)
    };
    let entry = file.symbol_by_name(ENTRY_SYMBOL)?.address() as u32;
    Some(Linked { code: contents(".text")?, data: contents(".data").unwrap_or_default(), entry })
}

/// A static RV32 executable with one loadable segment and one section for each segment of the kernel.
pub fn write(kernel: &Kernel, memory: &MemoryMap) -> Vec<u8> {
    write_file(&parts(kernel, memory), &[], kernel.entry)
}

/// The same, with the dispatch's name for its code and `_start` for its entry.
pub fn write_with_symbols(kernel: &Kernel, memory: &MemoryMap) -> Vec<u8> {
    write_file(&parts(kernel, memory), &symbols(kernel, "_start".to_owned()), kernel.entry)
}

/// The kernels that [`crate::join`] has laid out, with their symbols.
///
/// Each one's data is an overlay: a section with an address, which is loaded only when that kernel runs.
pub fn write_joined(kernels: &[&Kernel], memory: &MemoryMap) -> Vec<u8> {
    let code = joined_code(kernels, memory);
    let mut parts = vec![Part { name: ".text".to_owned(), segment: &code, kind: Kind::Code }];
    let mut named = Vec::new();
    let mut seen = HashSet::new();
    for kernel in kernels.iter().filter(|kernel| seen.insert((kernel.entry, &kernel.name))) {
        let data = kernel.segments.iter().filter(|segment| segment.address >= memory.itcm_bytes);
        parts.extend(data.map(|segment| Part {
            name: format!(".data.{}", kernel.name),
            segment,
            kind: Kind::Overlay,
        }));
        named.extend(symbols(kernel, format!("{}_start", kernel.name)));
    }
    write_file(&parts, &named, kernels.first().map_or(0, |kernel| kernel.entry))
}

/// What ITCM holds once every kernel is loaded.
pub fn joined_code(kernels: &[&Kernel], memory: &MemoryMap) -> Segment {
    let mut bytes = Vec::new();
    for segment in kernels.iter().flat_map(|it| &it.segments).filter(|it| it.address < memory.itcm_bytes) {
        let place = segment.address as usize..segment.address as usize + segment.bytes.len();
        bytes.resize(bytes.len().max(place.end), 0);
        bytes[place].copy_from_slice(&segment.bytes);
    }
    Segment { address: 0, bytes }
}

struct Part<'k> {
    name: String,
    segment: &'k Segment,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Code,
    Data,
    Overlay,
}

struct Symbol {
    name: String,
    address: u32,
    bytes: u32,
}

fn holds(segment: &Segment, address: u32) -> bool {
    address.checked_sub(segment.address).is_some_and(|offset| (offset as usize) < segment.bytes.len())
}

fn parts<'k>(kernel: &'k Kernel, memory: &MemoryMap) -> Vec<Part<'k>> {
    let part = |segment: &'k Segment| {
        let (name, kind) =
            if segment.address < memory.itcm_bytes { (".text", Kind::Code) } else { (".data", Kind::Data) };
        Part { name: name.to_owned(), segment, kind }
    };
    kernel.segments.iter().map(part).collect()
}

fn symbols(kernel: &Kernel, entry: String) -> Vec<Symbol> {
    let code = kernel.segments.iter().filter(|segment| holds(segment, kernel.entry));
    let code = code.map(|it| Symbol {
        name: kernel.name.clone(),
        address: it.address,
        bytes: it.bytes.len() as u32,
    });
    code.chain([Symbol { name: entry, address: kernel.entry, bytes: 0 }]).collect()
}

fn write_file(parts: &[Part], symbols: &[Symbol], entry: u32) -> Vec<u8> {
    let loadable = parts.iter().filter(|part| part.kind != Kind::Overlay).count();
    // The null section, the parts, the symbols if there are any, and the names of all of them.
    let count = parts.len() + usize::from(!symbols.is_empty()) + 2;
    let programs_at = size_of::<FileHeader32<LittleEndian>>();
    let sections_at = programs_at + loadable * size_of::<ProgramHeader32<LittleEndian>>();
    let contents_at = sections_at + count * size_of::<SectionHeader32<LittleEndian>>();

    let (mut contents, mut names) = (Vec::new(), vec![0]);
    let mut place = |bytes: &[u8]| {
        contents.resize(contents.len().next_multiple_of(4), 0);
        let offset = (contents_at + contents.len()) as u32;
        contents.extend(bytes);
        offset..offset + bytes.len() as u32
    };
    let mut name = |text: &str| {
        let offset = names.len() as u32;
        names.extend(text.bytes().chain([0]));
        offset
    };
    let mut programs = Vec::new();
    let mut sections = vec![section(0, elf::SHT_NULL, 0, 0, 0..0)];
    for Part { name: text, segment, kind } in parts {
        let bytes = place(&segment.bytes);
        let (access, flags) = match kind {
            Kind::Code => (Some(elf::PF_X), elf::SHF_ALLOC | elf::SHF_EXECINSTR),
            Kind::Data => (Some(elf::PF_W), elf::SHF_ALLOC | elf::SHF_WRITE),
            Kind::Overlay => (None, elf::SHF_WRITE),
        };
        programs.extend(access.map(|access| ProgramHeader32 {
            p_type: word(elf::PT_LOAD),
            p_offset: word(bytes.start),
            p_vaddr: word(segment.address),
            p_paddr: word(segment.address),
            p_filesz: word(bytes.len() as u32),
            p_memsz: word(bytes.len() as u32),
            p_flags: word(elf::PF_R | access),
            p_align: word(1),
        }));
        sections.push(section(name(text), elf::SHT_PROGBITS, flags, segment.address, bytes));
    }
    if !symbols.is_empty() {
        let mut table = vec![Sym32::default()];
        table.extend(symbols.iter().map(|symbol| {
            Sym32 {
                st_name: word(name(&symbol.name)),
                st_value: word(symbol.address),
                st_size: word(symbol.bytes),
                st_info: elf::STB_GLOBAL << 4 | elf::STT_FUNC,
                st_other: elf::STV_DEFAULT,
                st_shndx: half(
                    parts
                        .iter()
                        .position(|part| holds(part.segment, symbol.address))
                        .map_or(0, |index| index + 1),
                ),
            }
        }));
        let mut header = section(name(".symtab"), elf::SHT_SYMTAB, 0, 0, place(bytes_of_slice(&table)));
        // Where the names are, and the first symbol that is not local.
        (header.sh_link, header.sh_info) = (word(count as u32 - 1), word(1));
        header.sh_entsize = word(size_of::<Sym32<LittleEndian>>() as u32);
        sections.push(header);
    }
    let own_name = name(".shstrtab");
    sections.push(section(own_name, elf::SHT_STRTAB, 0, 0, place(&names)));

    let header = FileHeader32 {
        e_ident: elf::Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS32,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            padding: [0; 7],
        },
        e_type: half(elf::ET_EXEC.into()),
        e_machine: half(elf::EM_RISCV.into()),
        e_version: word(elf::EV_CURRENT.into()),
        e_entry: word(entry),
        e_phoff: word(programs_at as u32),
        e_shoff: word(sections_at as u32),
        e_flags: word(0),
        e_ehsize: half(programs_at),
        e_phentsize: half(size_of::<ProgramHeader32<LittleEndian>>()),
        e_phnum: half(loadable),
        e_shentsize: half(size_of::<SectionHeader32<LittleEndian>>()),
        e_shnum: half(count),
        e_shstrndx: half(count - 1),
    };
    [bytes_of(&header), bytes_of_slice(&programs), bytes_of_slice(&sections), &contents].concat()
}

fn section(
    name: u32,
    kind: u32,
    flags: u32,
    address: u32,
    bytes: std::ops::Range<u32>,
) -> SectionHeader32<LittleEndian> {
    SectionHeader32 {
        sh_name: word(name),
        sh_type: word(kind),
        sh_flags: word(flags),
        sh_addr: word(address),
        sh_offset: word(bytes.start),
        sh_size: word(bytes.end - bytes.start),
        sh_link: word(0),
        sh_info: word(0),
        sh_addralign: word(u32::from(kind != elf::SHT_NULL)),
        sh_entsize: word(0),
    }
}

fn word(value: u32) -> U32<LittleEndian> {
    U32::new(LittleEndian, value)
}

fn half(value: usize) -> U16<LittleEndian> {
    U16::new(LittleEndian, value as u16)
}

#[cfg(test)]
mod tests {
    use coralnpu_image::Codegen;
    use object::ObjectSegment;

    use super::*;

    #[test]
    fn another_reader_finds_the_entry_and_every_segment() {
        let segments = vec![
            Segment { address: 0, bytes: vec![1; 12] },
            Segment { address: 0x1_0010, bytes: vec![2; 5] },
        ];
        let kernel = Kernel {
            executable: String::new(),
            name: String::new(),
            layer: String::new(),
            id: None,
            codegen: Codegen::Rvv,
            entry: 8,
            segments: segments.clone(),
            dtcm_used: 32,
            stack: 0..0,
        };
        let memory = MemoryMap { itcm_bytes: 8192, dtcm_base: 0x1_0000, dtcm_bytes: 32768 };
        let bytes = write(&kernel, &memory);
        let file = ElfFile32::<LittleEndian>::parse(&*bytes).unwrap();
        assert_eq!((file.architecture(), file.entry()), (object::Architecture::Riscv32, 8));
        let loaded = file
            .segments()
            .map(|it| Segment { address: it.address() as u32, bytes: it.data().unwrap().to_vec() });
        assert_eq!(loaded.collect::<Vec<_>>(), segments);
        assert_eq!(file.section_by_name(".data").unwrap().data().unwrap(), [2; 5]);
        assert!(read(&bytes).is_none() && read(&bytes[..40]).is_none());

        let named = Kernel { name: "layer".to_owned(), ..kernel };
        let moved =
            Kernel { entry: 12, segments: vec![Segment { address: 12, bytes: vec![3; 4] }], ..named.clone() };
        let bytes = write_joined(&[&named, &moved], &memory);
        let file = ElfFile32::<LittleEndian>::parse(&*bytes).unwrap();
        let symbols: Vec<_> =
            file.symbols().map(|it| (it.name().unwrap(), it.address(), it.size())).collect();
        assert_eq!(
            symbols,
            [("layer", 0, 12), ("layer_start", 8, 0), ("layer", 12, 4), ("layer_start", 12, 0)]
        );
        let loaded: Vec<_> = file.segments().map(|it| it.data().unwrap()).collect();
        assert_eq!(loaded, [[&[1; 12][..], &[3; 4]].concat()]);
        assert_eq!(file.section_by_name(".data.layer").unwrap().address(), 0x1_0010);
    }
}
