//! An image with a valid checksum and wild contents reaches no memory of the host but its bindings.

mod support;

use std::ops::Range;

use coralnpu_image::{Access, Binding, Image, Kernel, MemoryMap, Segment, table};
use coralnpu_isa::{Condition, Inst, LoadOp, StoreOp, VReg, XReg};
use coralnpu_runtime::launch_within;
use coralnpu_stats::Settings;
use coralnpu_target::{DMA_REGISTERS, dma};

const DTCM: u32 = 0x1_0000;
const DESCRIPTOR: u32 = DTCM + 64;

/// Where the image and its two bindings lie in the host's memory. All else is a guard.
const IMAGE: Range<usize> = 64..1024;
const INPUT: Range<usize> = 1088..1152;
const OUTPUT: Range<usize> = 1216..1280;

/// The NPU's addresses of the bindings.
const IN: u32 = 0x8000_0080;
const OUT: u32 = 0x8000_0100;

const A: XReg = XReg::A0;
const B: XReg = XReg::A1;

fn image(code: impl IntoIterator<Item = Inst>) -> Image {
    let code = code.into_iter().chain([Inst::MPAUSE]);
    let kernel = Kernel { dtcm_used: table::reserved_bytes(2), ..support::kernel(code) };
    Image {
        memory: MemoryMap { itcm_bytes: 0x2000, dtcm_base: DTCM, dtcm_bytes: 0x8000 },
        bindings: [Access::Read, Access::Write].map(|access| Binding::new(64, access)).into(),
        constants: Vec::new(),
        arena_bytes: 0,
        board: Default::default(),
        commands: coralnpu_image::Command::in_order(2, 1),
        kernels: vec![kernel],
    }
}

/// Gives the output, once all other memory is found unchanged.
fn launch_bytes(image: &[u8], output: Range<usize>) -> Result<Vec<u8>, String> {
    let mut before = vec![0xee; 2048];
    before[IMAGE][..image.len()].copy_from_slice(image);
    before[INPUT].fill(7);
    let mut memory = before.clone();
    let settings = Settings { instruction_limit: 10_000, ..Settings::default() };
    let outcome = launch_within(&mut memory, &[IMAGE, INPUT, output], settings);
    before[OUTPUT].copy_from_slice(&memory[OUTPUT]);
    assert!(memory == before, "memory outside the output changed");
    outcome.map(|()| memory[OUTPUT].to_vec()).map_err(|error| error.to_string())
}

fn launch(image: &Image) -> Result<Vec<u8>, String> {
    launch_bytes(&image.to_bytes().unwrap(), OUTPUT)
}

#[track_caller]
fn assert_fails(outcome: Result<Vec<u8>, String>, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.contains(cause), "{error}");
}

fn accessing(address: u32, inst: Inst) -> Image {
    image(Inst::li(A, address as i32).chain([inst]))
}

const STORE: Inst = Inst::Store { op: StoreOp::Sw, src: XReg::ZERO, base: A, offset: 0 };
const LOAD: Inst = Inst::Load { op: LoadOp::Lw, rd: B, base: A, offset: 0 };

#[test]
fn loads_and_stores_end_where_the_bindings_do() {
    assert_eq!(launch(&accessing(OUT + 60, STORE)).unwrap()[59..], [0xee, 0, 0, 0, 0]);
    launch(&accessing(IN + 60, LOAD)).unwrap();
    assert_fails(launch(&accessing(IN, STORE)), "faulted");
    let vectors = [Inst::load_whole(8, VReg::new(8), A), Inst::store_whole(8, VReg::new(8), A)];
    for address in
        [IN - 4, IN + 61, IN + 64, OUT - 1, OUT + 61, OUT + 64, 0x2000_0000, u32::MAX - 3, u32::MAX]
    {
        for inst in [LOAD, STORE].into_iter().chain(vectors) {
            assert_fails(launch(&accessing(address, inst)), "faulted");
        }
    }
}

#[test]
fn a_binding_of_any_size_ends_where_the_hosts_buffer_does() {
    let storing = |address| {
        let mut image = accessing(address, STORE);
        image.bindings[1].bytes = Binding::ANY_SIZE;
        launch_bytes(&image.to_bytes().unwrap(), OUTPUT.start..OUTPUT.start + 32)
    };
    assert_eq!(storing(OUT + 28).unwrap()[27..33], [0xee, 0, 0, 0, 0, 0xee]);
    assert_fails(storing(OUT + 32), "faulted");
}

#[test]
fn dma_descriptors_end_where_the_bindings_do() {
    let copying = |source: u32, destination: u32, bytes: u32, next: u32| {
        let store = |offset: u32| Inst::Store { op: StoreOp::Sw, src: B, base: A, offset: offset as i32 };
        let mut code: Vec<_> = Inst::li(A, DMA_REGISTERS.base as i32).collect();
        for (offset, value) in [(dma::FIRST_DESCRIPTOR, DESCRIPTOR), (dma::CONTROL, dma::ENABLE | dma::START)]
        {
            code.extend(Inst::li(B, value as i32).chain([store(offset)]));
        }
        code.extend([
            Inst::Load { op: LoadOp::Lw, rd: B, base: A, offset: dma::STATUS as i32 },
            Inst::addi(B, B, -(dma::BUSY as i32)),
            Inst::Branch { condition: Condition::Eq, rs1: B, rs2: XReg::ZERO, offset: -8 },
            // An error on the bus shows only in the status, so the kernel makes it a fault by a store to ITCM.
            Inst::addi(B, B, dma::BUSY as i32 - dma::DONE as i32),
            Inst::Branch { condition: Condition::Eq, rs1: B, rs2: XReg::ZERO, offset: 8 },
            Inst::Store { op: StoreOp::Sw, src: B, base: XReg::ZERO, offset: 0 },
        ]);
        let mut image = image(code);
        let descriptor = [source, destination, bytes | 4 << 24, next, 0, 0, 0, 0].map(u32::to_le_bytes);
        image.kernels[0].segments.push(Segment { address: DESCRIPTOR, bytes: descriptor.concat() });
        launch(&image)
    };
    assert_eq!(copying(IN, OUT, 64, 0).unwrap(), [7; 64]);
    for (source, destination, bytes, next) in [
        (IN, OUT, 80, 0),
        (DTCM, OUT, 0xff_fff0, 0),
        (IN - 16, OUT, 16, 0),
        (OUT, IN, 16, 0),
        (IN, 0xffff_fff0, 32, 0),
        (IN, OUT, 16, OUT + 64),
        (IN, OUT, 16, DESCRIPTOR),
    ] {
        assert_fails(copying(source, destination, bytes, next), "faulted");
    }
}

#[test]
fn wild_sizes_and_addresses_are_refused_before_anything_is_allocated() {
    let valid = image([]).to_bytes().unwrap();
    let with_word = |offset: usize, word: u32| {
        let mut bytes = valid.clone();
        bytes[offset..][..4].copy_from_slice(&word.to_le_bytes());
        let checksum = crc32fast::hash(&bytes[20..]);
        bytes[16..20].copy_from_slice(&checksum.to_le_bytes());
        launch_bytes(&bytes, OUTPUT)
    };
    // They follow the board, which is its name and eleven words.
    let bindings = 40 + "reference".len() + 4 * 11;
    let entry = bindings + 52;
    for (offset, word, cause) in [
        (12, u32::MAX, "cut short"),
        (20, 0x1_0004, "memory map"),
        (24, 0x8000_0000, "memory map"),
        (28, 0xf000_0000, "memory map"),
        (28, 0x2_0004, "memory map"),
        (32, 1 << 30, "external memory"),
        (32, u32::MAX, "external memory"),
        (bindings, u32::MAX, "damaged"),
        (bindings + 4, 65, "binding 0 of the launch has 64 bytes"),
        (bindings + 16, u32::MAX - 1, "binding 1 of the launch has 64 bytes"),
        (entry, 0x2000, "its entry"),
        (entry + 4, u32::MAX, "its data"),
        (entry + 12, u32::MAX, "its stack"),
        (entry + 20, OUT, "its segment"),
        (entry + 20, u32::MAX, "its segment"),
        (entry + 24, u32::MAX, "cut short"),
    ] {
        assert_fails(with_word(offset, word), cause);
    }
    // Any other word either runs or fails, and leaves the guards alone.
    for offset in 20..=valid.len() - 4 {
        [0, 1, 0x8000, 0x8000_0000, u32::MAX].into_iter().for_each(|word| _ = with_word(offset, word));
    }
}

#[test]
fn an_output_cannot_lie_over_the_image() {
    assert_fails(launch_bytes(&accessing(OUT, STORE).to_bytes().unwrap(), 32..96), "overlaps");
}

#[test]
fn an_input_under_an_output_keeps_the_bytes_that_it_had() {
    let code = Inst::li(A, OUT as i32).chain([STORE]).chain(Inst::li(A, IN as i32)).chain([LOAD]);
    let keep = Inst::Store { op: StoreOp::Sw, src: B, base: A, offset: 4 };
    let image = image(code.chain(Inst::li(A, OUT as i32)).chain([keep])).to_bytes().unwrap();
    let mut memory = [vec![7; 64], image].concat();
    let ranges = [64..memory.len(), 0..64, 0..64];
    launch_within(&mut memory, &ranges, Settings::default()).unwrap();
    assert_eq!(memory[..8], [0, 0, 0, 0, 7, 7, 7, 7]);
}
