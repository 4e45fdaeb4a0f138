//! Writes kernels as an ELF file for other tools.

use std::collections::HashSet;

use coralnpu_image::{Kernel, MemoryMap, Segment};

use crate::executable::{self, Contents, Part, Symbol};

/// A static RV32 executable with one loadable segment and one section for each segment of the kernel.
pub fn write(kernel: &Kernel, memory: &MemoryMap) -> Vec<u8> {
    executable::write(&parts(kernel, memory), &[], kernel.entry)
}

/// The same, with the dispatch's name for its code and `_start` for its entry.
pub fn write_with_symbols(kernel: &Kernel, memory: &MemoryMap) -> Vec<u8> {
    executable::write(&parts(kernel, memory), &symbols(kernel, "_start".to_owned()), kernel.entry)
}

/// The kernels that [`crate::join`] has laid out, with their symbols.
///
/// Each one's data is an overlay: a section with an address, which is loaded only when that kernel runs.
pub fn write_joined(kernels: &[&Kernel], memory: &MemoryMap) -> Vec<u8> {
    let code = joined_code(kernels, memory);
    let mut parts =
        vec![Part { name: ".text".to_owned(), address: code.address, contents: Contents::Code(&code.bytes) }];
    let mut named = Vec::new();
    let mut seen = HashSet::new();
    for kernel in kernels.iter().filter(|kernel| seen.insert((kernel.entry, &kernel.name))) {
        let data = kernel.segments.iter().filter(|segment| segment.address >= memory.itcm_bytes);
        parts.extend(data.map(|segment| Part {
            name: format!(".data.{}", kernel.name),
            address: segment.address,
            contents: Contents::Overlay(&segment.bytes),
        }));
        named.extend(symbols(kernel, format!("{}_start", kernel.name)));
    }
    executable::write(&parts, &named, kernels.first().map_or(0, |kernel| kernel.entry))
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

fn holds(segment: &Segment, address: u32) -> bool {
    address.checked_sub(segment.address).is_some_and(|offset| (offset as usize) < segment.bytes.len())
}

fn parts<'k>(kernel: &'k Kernel, memory: &MemoryMap) -> Vec<Part<'k>> {
    let part = |Segment { address, bytes }: &'k Segment| {
        let (name, contents) = if *address < memory.itcm_bytes {
            (".text", Contents::Code(bytes))
        } else {
            (".data", Contents::Data(bytes))
        };
        Part { name: name.to_owned(), address: *address, contents }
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

#[cfg(test)]
mod tests {
    use coralnpu_image::Codegen;
    use object::read::elf::ElfFile32;
    use object::{LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol};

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
