//! The ELF file and the disassembly of each kernel, or of the one program that they make.

use std::collections::HashMap;
use std::path::Path;

use coralnpu_files::Named;
use coralnpu_image::{Kernel, LayerId, MemoryMap, Segment};
use coralnpu_link::elf;
use coralnpu_mlir::{Diagnostic, Module};

use super::{LINKED, file_stem, write_into};
use crate::options::Linking;
use crate::read::launches::{self, Launched};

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
    for (launched, stems) in launches.iter().zip(stems(launches, linking)) {
        for (kernel, stem) in launched.image.kernels.iter().zip(stems) {
            let listing = header(kernel) + &disassembly(&kernel.segments, memory);
            files.extend(pair(&stem, to_elf(kernel, memory), listing));
        }
    }
    files
}

/// Layers may share an export, so each file starts with the layer's id.
pub fn stem(id: LayerId, export: &str) -> String {
    format!("{:03}_{}", id.0, file_stem(export))
}

/// The stem of the files of each kernel of each launch.
pub fn stems(launches: &[Launched<'_>], linking: &Linking) -> Vec<Vec<String>> {
    // A layer that is too large for ITCM has several kernels.
    let mut parts = HashMap::new();
    let mut name = |kernel: &Kernel| {
        let part = *parts.entry(kernel.id).and_modify(|part| *part += 1).or_insert(1);
        let suffix = if part > 1 { format!("_part{part}") } else { String::new() };
        let own = kernel.id.map_or_else(|| file_stem(&kernel.name), |id| stem(id, &kernel.name));
        if linking.together { LINKED.to_owned() } else { own + &suffix }
    };
    launches.iter().map(|launched| launched.image.kernels.iter().map(&mut name).collect()).collect()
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
