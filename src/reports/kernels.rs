//! The ELF file and the disassembly of each kernel, or of the one program that they make.

use std::path::Path;

use coralnpu_image::{Kernel, MemoryMap, Segment};
use coralnpu_link::elf;
use coralnpu_mlir::{Diagnostic, Module};

use super::files::Named;
use super::{LINKED, file_stem, write_into};
use crate::options::Linking;
use crate::read::launches::{self, Launched};
use crate::record::Record;

pub fn write<'m>(module: &'m Module<'_>, directory: &Path, linking: &Linking) -> Result<(), Diagnostic<'m>> {
    write_into(module, "the kernels", directory, &files(&launches::all(module)?, linking))
}

fn files(launches: &[Launched<'_>], linking: &Linking) -> Vec<Named> {
    let pair = |stem: &str, elf: Vec<u8>, listing: String| {
        [(format!("{stem}.elf"), elf), (format!("{stem}.s"), listing.into_bytes())]
    };
    let Some(memory) = launches.first().map(|it| &it.image.memory) else { return Vec::new() };
    if linking.together {
        let kernels: Vec<_> = launches.iter().flat_map(|it| &it.image.kernels).collect();
        let headers: String = kernels.iter().map(|kernel| header(kernel)).collect();
        let code = disassembly(&[elf::joined_code(&kernels, memory)], memory);
        return pair(LINKED, elf::write_joined(&kernels, memory), headers + &code).into();
    }
    let to_elf = if linking.debug_symbols { elf::write_with_symbols } else { elf::write };
    let mut files = Vec::new();
    for launched in launches {
        for (kernel, (_, stem)) in launched.image.kernels.iter().zip(owners(launched, linking)) {
            let listing = header(kernel) + &disassembly(&kernel.segments, memory);
            files.extend(pair(&stem, to_elf(kernel, memory), listing));
        }
    }
    files
}

/// Layers may share an export, so each file starts with the dispatch's position in the program.
pub fn stem(index: usize, export: &str) -> String {
    format!("{index:03}_{}", file_stem(export))
}

/// For each kernel, the position of its dispatch among the launch's records, and the stem of its files.
pub fn owners(launched: &Launched<'_>, linking: &Linking) -> Vec<(usize, String)> {
    let records = Record::read_all(launched.launch);
    let (mut position, mut next, mut part) = (0, 0, 1);
    let owner = |kernel: &Kernel| {
        // Folded padding has no kernel, and a layer that is too large for ITCM has several.
        match records[next..].iter().position(|record| record.describes(kernel)) {
            Some(skipped) => (position, next, part) = (next + skipped, next + skipped + 1, 1),
            None => part += 1,
        }
        let index = records.get(position).map_or(0, |record| record.index);
        let suffix = if part > 1 { format!("_part{part}") } else { String::new() };
        (position, if linking.together { LINKED.to_owned() } else { stem(index, &kernel.name) + &suffix })
    };
    launched.image.kernels.iter().map(owner).collect()
}

fn header(Kernel { name, layer, codegen, entry, .. }: &Kernel) -> String {
    format!(
        "# {name}\n# layer: {}\n# codegen: {}\n# entry: {entry:#x}\n",
        layer.escape_debug(),
        codegen.as_str()
    )
}

fn disassembly(segments: &[Segment], memory: &MemoryMap) -> String {
    let code = segments.iter().filter(|segment| segment.address < memory.itcm_bytes);
    code.map(|segment| coralnpu_isa::disassemble(&segment.bytes, segment.address)).collect()
}
