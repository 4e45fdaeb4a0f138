//! `NAME.o` and `NAME_core.h`, which a user's own `main` links and includes.
//!
//! The object has no relocations. The header hands the monitor the addresses of the object's parts and of the user's
//! buffers, so the linker may put them anywhere and several models share one monitor.

use coralnpu_image::Image;
use coralnpu_target::{BUFFER_ALIGNMENT, DDR, Layout, ROW_BYTES};
use object::write::{Comdat, Object, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, ComdatKind, Endianness, FileFlags, SectionFlags, SectionKind, SymbolFlags,
    SymbolKind, SymbolScope, elf,
};

use super::frame::{self, Addresses};
use super::pages::Pages;
use super::{Code, Refusal, monitor, note, steps};
use crate::{File, Firmware, c, host};

/// The files' endings, and whether the ABI keeps floats in float registers. A linker refuses to mix the two.
const ABIS: [(&str, bool); 2] = [(".o", false), ("_ilp32f.o", true)];

/// What pages keep to: the three quarters of ITCM that kernels keep to, and a sixteenth for the steps between them.
fn share(image: &Image<&[u8]>) -> usize {
    image.memory.itcm_bytes as usize / 16 * 13
}

pub fn write(firmware: &Firmware, layout: &Layout) -> Result<(Vec<File>, Code), Refusal> {
    let Firmware { name, image, .. } = *firmware;
    let sequence = steps::compile(image, Addresses::InFrame)?;
    let (loads, whole_bytes) = (image.board.has_dma_engine, sequence.resident_bytes());
    let resident = (whole_bytes <= share(image) || !loads).then(|| sequence.pages(whole_bytes).bytes);
    let overlaid = loads.then(|| sequence.pages(sequence.least_window(share(image))));
    let constants = [image.constants, &sequence.data].concat();
    let mut state = firmware.state.to_vec();
    state.resize(firmware.state_bytes() as usize, 0);

    // The sections that Google's linker script has for SRAM and for DDR.
    let is_in_ddr = |address| address >= DDR.base;
    let outside = if is_in_ddr(layout.weights.base) { ".ddr_data" } else { ".extdata" };
    let parts = [
        (".text", "resident", resident.as_deref()),
        (outside, "pages", overlaid.as_ref().map(|it| &it.bytes[..])),
        (outside, "constants", Some(&constants)),
        (outside, "state", Some(&state)),
    ];
    let (system, mut files) = (note::system(image)?, Vec::new());
    // Monitors of other code have other names, so that those of two exports never stand in for each other.
    let monitors = ABIS.map(|(_, passes_floats)| monitor::function(sequence.units, loads, passes_floats));
    let monitor_name = format!("coralnpu_core_run_{:08x}", crc32fast::hash(&monitors[0].0.to_bytes()));
    for ((ending, passes_floats), (code, entry)) in ABIS.into_iter().zip(&monitors) {
        let mut object = Object::new(BinaryFormat::Elf, Architecture::Riscv32, Endianness::Little);
        let e_flags =
            if passes_floats { elf::EF_RISCV_FLOAT_ABI_SINGLE } else { elf::EF_RISCV_FLOAT_ABI_SOFT };
        object.flags = FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags };
        define(&mut object, ".text", &monitor_name, &code.to_bytes(), Some(entry.bytes()));
        for (section, part, bytes) in parts {
            bytes.inspect(|bytes| define(&mut object, section, &format!("{name}_core_{part}"), bytes, None));
        }
        let notes = object.add_section(Vec::new(), note::SECTION.into(), SectionKind::Note);
        object.set_section_data(notes, &system[..], 4);
        files.push((format!("{name}{ending}"), object.write().expect("the object is well formed")));
    }

    // An image does not say where in DTCM its tensors lie, so a call may have to save all of it.
    let (dtcm_start, saved_bytes) = (image.memory.dtcm_base, image.memory.dtcm_bytes);
    let Pages { first_bytes, largest_bytes: window_bytes, .. } =
        overlaid.unwrap_or(Pages { bytes: Vec::new(), first_bytes: 0, largest_bytes: 0 });
    let hex = |address: u32| format!("{address:#x}");
    let header = c::fill(
        include_str!("../../c/core_model.h.in"),
        &[
            ("name", &name),
            ("NAME", &name.to_ascii_uppercase()),
            ("monitor", &monitor_name),
            ("can_be_resident", &u8::from(resident.is_some())),
            ("can_be_overlaid", &u8::from(loads)),
            ("window_bytes", &window_bytes),
            ("first_page_bytes", &first_bytes),
            ("frame_offset", &firmware.arena_bytes()),
            ("arena_bytes", &arena_bytes(firmware)),
            ("state_bytes", &state.len()),
            ("ram_section", &if is_in_ddr(layout.arena.base) { ".ddr_bss" } else { ".extbss" }),
            ("dtcm_start", &hex(dtcm_start)),
            ("dtcm_end", &hex(dtcm_start + saved_bytes)),
            ("inputs", &firmware.inputs.len()),
            ("outputs", &firmware.outputs.len()),
            ("tensors", &host::tensors(firmware)),
        ],
    );
    files.push((format!("{name}_core.h"), header.into_bytes()));
    files.push(("coralnpu_core.h".into(), include_bytes!("../../c/coralnpu_core.h").into()));
    let page_bytes = resident.as_ref().map_or(window_bytes, |it| it.len() as u32);
    Ok((
        files,
        Code { is_resident: resident.is_some(), itcm_bytes: monitors[0].0.here().bytes() + page_bytes },
    ))
}

/// Adds a section with one symbol. One with an `entry` is a function, of which the linker keeps one copy.
fn define(object: &mut Object, prefix: &str, name: &str, bytes: &[u8], entry: Option<u32>) {
    let (kind, symbol_kind, alignment) = match prefix {
        ".text" => (SectionKind::Text, SymbolKind::Text, if entry.is_some() { 4 } else { ROW_BYTES }),
        _ => (SectionKind::ReadOnlyData, SymbolKind::Data, BUFFER_ALIGNMENT),
    };
    let section = object.add_section(Vec::new(), format!("{prefix}.{name}").into(), kind);
    object.append_section_data(section, bytes, alignment.into());
    let value = entry.unwrap_or(0).into();
    let symbol = object.add_symbol(Symbol {
        name: name.into(),
        value,
        size: bytes.len() as u64 - value,
        kind: symbol_kind,
        scope: SymbolScope::Dynamic,
        weak: entry.is_some(),
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    });
    if entry.is_some() {
        // GNU's tools refuse a group whose sections do not say that they are in one.
        let sh_flags = (elf::SHF_ALLOC | elf::SHF_EXECINSTR | elf::SHF_GROUP).into();
        object.section_mut(section).flags = SectionFlags::Elf { sh_flags };
        object.add_comdat(Comdat { kind: ComdatKind::Any, symbol, sections: vec![section] });
    }
}

/// With the frame of a call, and room for all of DTCM.
pub fn arena_bytes(firmware: &Firmware) -> u32 {
    (firmware.arena_bytes() + frame::BYTES + firmware.image.memory.dtcm_bytes)
        .next_multiple_of(BUFFER_ALIGNMENT)
}
