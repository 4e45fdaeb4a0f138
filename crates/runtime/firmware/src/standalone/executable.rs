//! `NAME.elf`: a whole program that makes one call each time that it is started.
//!
//! ```text
//! ITCM                monitor | the resident page, or the window
//! memory of weights   constants | the kernels' data | pages, unless one is resident
//! memory of arena     arena | DMA descriptor, status | state
//! ```

use coralnpu_image::Unit;
use coralnpu_link::executable::{self, Contents, Part, Symbol};
use coralnpu_target::dma::DESCRIPTOR_BYTES;
use coralnpu_target::{BUFFER_ALIGNMENT, Footprint, Layout};

use super::frame::{Addresses, Field};
use super::note::{self, Interface};
use super::{Code, INPUT, OUTPUT, RESULT, Refusal, STATUS, UNFINISHED, monitor, steps};
use crate::{Firmware, Port};

const FRAME_BYTES: u32 = BUFFER_ALIGNMENT;

pub struct Executable {
    pub bytes: Vec<u8>,
    pub code: Code,
    pub layout: Layout,
}

struct Memories {
    itcm: Vec<u8>,
    weights: Vec<u8>,
    code: Code,
    /// Offsets from the start of each.
    window: u32,
    pages: u32,
}

pub fn write(firmware: &Firmware) -> Result<Executable, Refusal> {
    let Firmware { image, state, .. } = *firmware;
    // No size depends on an address, so a first try with none measures all.
    let sized = memories(firmware, [0; _])?;
    let arena_bytes = firmware.arena_bytes();
    let layout = image.board.lay_out(Footprint {
        weights: sized.weights.len() as u64,
        arena: u64::from(arena_bytes) + u64::from(FRAME_BYTES),
        state: state.len() as u64,
    })?;
    let (arena, frame) = (layout.arena.base, layout.arena.base + arena_bytes);
    let mut addresses = [0; _];
    for (field, address) in [
        (Field::Arena, arena),
        (Field::State, layout.state.base),
        (Field::Constants, layout.weights.base),
        (Field::Pages, layout.weights.base + sized.pages),
        (Field::Window, sized.window),
        (Field::Frame, frame),
    ] {
        addresses[field as usize] = address;
    }
    let Memories { itcm, weights, code, .. } = memories(firmware, addresses)?;
    let frame_contents = [&[0; DESCRIPTOR_BYTES as usize][..], &UNFINISHED.to_le_bytes()].concat();

    let loaded = [
        (0, &itcm[..]),
        (layout.weights.base, &weights),
        (frame, &frame_contents),
        (layout.state.base, state),
    ];
    let mut sorted = loaded;
    sorted.sort_by_key(|(address, _)| *address);
    let (inputs, outputs) = (firmware.inputs.clone(), firmware.outputs.clone());
    let is_needed = |&unit: &Unit| {
        image.kernels.iter().any(|it| unit.is_used_by(it)) || unit == Unit::Dma && !code.is_resident
    };
    let units = Unit::ALL.into_iter().filter(is_needed).map(|unit| unit.key().into()).collect();
    let interface = Interface { inputs, outputs, units, crc32: note::checksum(sorted.into_iter()) };
    let notes = [note::system(image)?, note::interface(&interface)].concat();
    let mut parts = vec![
        (".text", 0, Contents::Code(&itcm)),
        (".weights", layout.weights.base, Contents::Constants(&weights)),
        (".arena", arena, Contents::Room(arena_bytes)),
        (".sequencer", frame, Contents::Data(&frame_contents)),
        (".state", layout.state.base, Contents::Data(state)),
        (note::SECTION, 0, Contents::Notes(&notes)),
    ];
    parts.retain(|(_, _, contents)| !matches!(contents, Contents::Constants([]) | Contents::Data([])));
    parts.sort_by_key(|&(_, address, contents)| (matches!(contents, Contents::Notes(_)), address));
    let parts: Vec<_> = parts
        .into_iter()
        .map(|(name, address, contents)| Part { name: name.into(), address, contents })
        .collect();

    let symbol = |name: &str, address, bytes| Symbol { name: name.into(), address, bytes };
    let status = frame + DESCRIPTOR_BYTES;
    let mut symbols = vec![symbol("_start", 0, 0), symbol(STATUS, status, 4), symbol(RESULT, status, 4)];
    for (stem, ports) in [(INPUT, &firmware.inputs), (OUTPUT, &firmware.outputs)] {
        let of_port = |(index, it): (usize, &Port)| {
            symbol(&note::symbol(stem, index), arena + it.arena_offset, it.bytes)
        };
        symbols.extend(ports.iter().enumerate().map(of_port));
    }
    Ok(Executable { bytes: executable::write(&parts, &symbols, 0), code, layout })
}

fn memories(firmware: &Firmware, words: [u32; Field::Saved as usize]) -> Result<Memories, Refusal> {
    let (image, addresses) = (firmware.image, Addresses::Fixed(words));
    let sequence = steps::compile(image, addresses)?;
    let status = words[Field::Frame as usize] + DESCRIPTOR_BYTES;
    let monitor = |first_page_bytes| monitor::program(addresses, status, first_page_bytes).to_bytes();
    let mut weights = [image.constants, &sequence.data].concat();
    let capacity = image.memory.itcm_bytes as usize;

    let bytes = monitor(None).len() + sequence.resident_bytes();
    if bytes <= capacity {
        let itcm = [monitor(None), sequence.pages(capacity).bytes].concat();
        let code = Code { is_resident: true, itcm_bytes: itcm.len() as u32 };
        return Ok(Memories { itcm, weights, code, window: 0, pages: 0 });
    }
    if !image.board.has_dma_engine {
        return Err(Refusal::NoEngine { bytes, capacity, system: image.board.name });
    }
    let window = monitor(Some(0)).len();
    let bytes = window + sequence.least_window(0);
    if bytes > capacity {
        return Err(Refusal::KernelTooLarge { bytes, capacity });
    }
    let pages = sequence.pages(capacity - window);
    weights.resize(weights.len().next_multiple_of(BUFFER_ALIGNMENT as usize), 0);
    Ok(Memories {
        itcm: monitor(Some(pages.first_bytes)),
        code: Code { is_resident: false, itcm_bytes: window as u32 + pages.largest_bytes },
        window: window as u32,
        pages: weights.len() as u32,
        weights: [weights, pages.bytes].concat(),
    })
}
