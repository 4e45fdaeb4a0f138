//! Reads an executable as a board's loader would: an exported one, or any other that keeps Google's convention.

use coralnpu_image::{Image, Unit};
use coralnpu_target::{Board, EXTMEM, MemoryMap, Name, Region, Target};
use object::read::elf::{ElfFile32, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol, elf};

use super::note::{self, Interface};
use super::{INPUT, OUTPUT, RESULT, STATUS};
use crate::Port;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("is not an ELF file")]
    NotElf,
    #[error("is not for the Coral NPU, which runs little-endian RV32 with no compressed instructions")]
    Foreign,
    #[error("is not an executable; link it first")]
    NotLinked,
    #[error("is damaged: {0}")]
    Damaged(String),
    #[error("was exported for the system '{own}', whose TCMs '{chosen}' does not have")]
    OtherTcms { own: Name, chosen: Name },
    #[error("needs {}, which the system '{chosen}' lacks; export it for that system", unit.name())]
    Lacking { unit: Unit, chosen: Name },
    #[error("{what} has {} bytes at {:#x}, where the system has no such memory", region.size, region.base)]
    Outside { what: String, region: Region },
}

pub struct Program<'a> {
    pub memory: MemoryMap,
    pub board: Board,
    pub entry: u32,
    /// What is copied to each address.
    pub segments: Vec<(u32, &'a [u8])>,
    /// The memories on the bus. Of a large one, only as much as the file uses.
    pub external: Vec<Region>,
    pub inputs: Vec<Buffer>,
    pub outputs: Vec<Buffer>,
    /// `inference_status`, which is 0 after a good call.
    pub status: Option<Region>,
    /// `_ret`, the result of `main`.
    pub result: Option<Region>,
}

/// An input or a result.
pub struct Buffer {
    pub symbol: String,
    pub region: Region,
    /// Only an exported file tells its types.
    pub port: Option<Port>,
}

fn damaged(cause: impl ToString) -> LoadError {
    LoadError::Damaged(cause.to_string().to_lowercase().replace("elf", "ELF"))
}

impl<'a> Program<'a> {
    /// It is for the system that it names, unless another is `chosen`.
    pub fn parse(bytes: &'a [u8], chosen: Option<&Target>) -> Result<Self, LoadError> {
        let file = open(bytes)?;
        let (mut segments, mut regions) = (Vec::new(), Vec::new());
        for header in file.elf_program_headers().iter().filter(|it| it.p_type(LE) == elf::PT_LOAD) {
            let contents = header.data(LE, bytes).map_err(|()| damaged("a segment is cut short"))?;
            let size = header.p_memsz(LE).max(header.p_filesz(LE));
            regions.extend((size > 0).then_some(Region { base: header.p_paddr(LE), size }));
            segments.extend((!contents.is_empty()).then_some((header.p_paddr(LE), contents)));
        }
        let own = find_note(&file, note::SYSTEM)?.map(Image::parse).transpose().map_err(damaged)?;
        let (memory, board) = match (chosen, own) {
            (Some(chosen), Some(own)) if !chosen.memory.holds(own.memory.into()) => {
                return Err(LoadError::OtherTcms { own: own.board.name, chosen: chosen.board.name });
            }
            (Some(chosen), _) => (chosen.memory, chosen.board),
            (None, Some(own)) => (own.memory.into(), own.board),
            (None, None) => (guess_map(&regions), Board::default()),
        };
        let interface = find_note(&file, note::INTERFACE)?.map(serde_json::from_slice::<Interface>);
        let interface = interface.transpose().map_err(|_| damaged("its list of tensors cannot be read"))?;
        if interface.as_ref().is_some_and(|it| it.crc32 != note::checksum(segments.iter().copied())) {
            return Err(damaged("its segments do not match their checksum"));
        }
        if let (Some(chosen), Some(Interface { units, .. })) = (chosen, &interface)
            && let Some(unit) =
                Unit::ALL.into_iter().find(|it| !it.is_in(chosen) && units.contains(&it.key().into()))
        {
            return Err(LoadError::Lacking { unit, chosen: chosen.board.name });
        }

        let mut on_bus = vec![board.weights.region, board.arena.region];
        on_bus.extend(board.overflow);
        on_bus.dedup();
        let require = |what: &str, region: Region| {
            let mut all = [memory.itcm, memory.dtcm].into_iter().chain(on_bus.iter().copied());
            let is_inside = all.any(|it| it.contains(region.base, region.size));
            is_inside.then_some(region).ok_or_else(|| LoadError::Outside { what: what.into(), region })
        };
        regions.iter().try_for_each(|&region| require("a segment", region).map(drop))?;
        let symbol = |name: &str, least_bytes: u32| {
            let found = file.symbol_by_name(name).filter(|it| !it.is_undefined());
            let region = |it: object::read::elf::ElfSymbol32<LE>| Region {
                base: it.address() as u32,
                size: (it.size() as u32).max(least_bytes),
            };
            found.map(|it| require(name, region(it))).transpose()
        };
        let (inputs, outputs) = interface.map(|it| (it.inputs, it.outputs)).unzip();
        let (inputs, outputs) = (buffers(INPUT, inputs, symbol)?, buffers(OUTPUT, outputs, symbol)?);
        let (status, result) = (symbol(STATUS, 1)?, symbol(RESULT, 4)?);
        regions.extend(inputs.iter().chain(&outputs).map(|it| it.region).chain(status).chain(result));

        let external =
            on_bus.into_iter().map(|it| used_part(it, &regions)).filter(|it| it.size > 0).collect();
        let entry = file.elf_header().e_entry(LE);
        Ok(Self { memory, board, entry, segments, external, inputs, outputs, status, result })
    }
}

fn open(bytes: &[u8]) -> Result<ElfFile32<'_, LE>, LoadError> {
    match bytes.strip_prefix(&elf::ELFMAG).ok_or(LoadError::NotElf)? {
        [elf::ELFCLASS32, elf::ELFDATA2LSB, ..] | [] | [_] => {}
        _ => return Err(LoadError::Foreign),
    }
    let file = ElfFile32::<LE>::parse(bytes).map_err(damaged)?;
    let header = file.elf_header();
    if header.e_machine(LE) != elf::EM_RISCV || header.e_flags(LE) & elf::EF_RISCV_RVC != 0 {
        return Err(LoadError::Foreign);
    }
    if header.e_type(LE) == elf::ET_EXEC { Ok(file) } else { Err(LoadError::NotLinked) }
}

fn find_note<'a>(file: &ElfFile32<'a, LE>, kind: u32) -> Result<Option<&'a [u8]>, LoadError> {
    for section in file.elf_section_table().iter() {
        let Some(mut notes) = section.notes(LE, file.data()).map_err(damaged)? else { continue };
        while let Some(note) = notes.next().map_err(damaged)? {
            if note.name() == note::OWNER && note.n_type(LE) == kind {
                return Ok(Some(note.desc()));
            }
        }
    }
    Ok(None)
}

/// A file that names no system is for the default core, unless it has something where only highmem has a TCM.
fn guess_map(regions: &[Region]) -> MemoryMap {
    let holds =
        |map: MemoryMap, it: &Region| [map.itcm, map.dtcm].iter().any(|tcm| tcm.contains(it.base, it.size));
    let is_highmem =
        regions.iter().any(|it| MemoryMap::HIGHMEM.dtcm.overlaps(*it) && !holds(MemoryMap::DEFAULT, it));
    if is_highmem { MemoryMap::HIGHMEM } else { MemoryMap::DEFAULT }
}

fn buffers(
    stem: &str,
    ports: Option<Vec<Port>>,
    find: impl Fn(&str, u32) -> Result<Option<Region>, LoadError>,
) -> Result<Vec<Buffer>, LoadError> {
    let mut buffers = Vec::new();
    loop {
        let symbol = note::symbol(stem, buffers.len());
        let port = ports.as_ref().and_then(|it| it.get(buffers.len())).cloned();
        match (find(&symbol, 0)?, port) {
            (None, None) => return Ok(buffers),
            (Some(region), port) if port.as_ref().is_none_or(|it| it.bytes == region.size) => {
                buffers.push(Buffer { symbol, region, port });
            }
            _ => {
                return Err(LoadError::Damaged(format!(
                    "its symbol {symbol} is stripped or has another size"
                )));
            }
        }
    }
}

fn used_part(memory: Region, regions: &[Region]) -> Region {
    if memory.size <= EXTMEM.size {
        return memory;
    }
    let ends = regions.iter().filter(|it| memory.contains(it.base, it.size)).map(|it| it.end() - memory.base);
    Region { size: ends.max().unwrap_or(0), ..memory }
}
