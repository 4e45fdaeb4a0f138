//! Seeded property tests of the container: what is written reads back, and damage is refused.

use coralnpu_image::*;
use coralnpu_target::Board;
use fastrand::Rng;

const MEMORY: MemoryMap = MemoryMap { itcm_bytes: 0x2000, dtcm_base: 0x1_0000, dtcm_bytes: 0x8000 };

fn random_bytes(rng: &mut Rng, most: usize) -> Vec<u8> {
    (0..rng.usize(..=most)).map(|_| rng.u8(..)).collect()
}

fn random_text(rng: &mut Rng) -> String {
    (0..rng.usize(..12)).map(|_| rng.char(..)).collect()
}

fn random_kernel(rng: &mut Rng) -> Kernel {
    let segment = |rng: &mut Rng| Segment {
        address: [0, MEMORY.dtcm_base][rng.usize(..2)] + rng.u32(..0x1000),
        bytes: random_bytes(rng, 40),
    };
    Kernel {
        executable: random_text(rng),
        name: random_text(rng),
        layer: random_text(rng),
        id: rng.bool().then(|| LayerId(rng.u32(..1000))),
        codegen: [Codegen::Rvv, Codegen::Zvt, Codegen::General][rng.usize(..3)],
        entry: 4 * rng.u32(..0x800),
        segments: (0..rng.usize(..3)).map(|_| segment(rng)).collect(),
        dtcm_used: rng.u32(..=MEMORY.dtcm_bytes),
        stack: if rng.bool() { 0x1_7000..0x1_8000 } else { 0..0 },
    }
}

fn random_image(seed: u64) -> Image {
    let rng = &mut Rng::with_seed(seed);
    let binding = |rng: &mut Rng| Binding {
        bytes: rng.u32(..1 << 20),
        arena_offset: rng.bool().then(|| rng.u32(..1 << 20)),
        access: [Access::Read, Access::Write, Access::ReadWrite][rng.usize(..3)],
    };
    let (bindings, kernels) = (rng.usize(..5), rng.usize(1..4));
    let moving = Pointer {
        slot: 4 * rng.u32(..9),
        base: Base::Arena,
        offset: rng.u32(..),
        strides: vec![rng.i32(..)],
    };
    let repeat = [Command::Repeat(rng.u32(1..9)), Command::Point(moving), Command::Run(0), Command::End];
    Image {
        memory: MEMORY,
        board: Board { requests_in_flight: rng.u32(1..=8), ..Board::default() },
        commands: [&Command::in_order(bindings, kernels)[..], &repeat].concat(),
        bindings: (0..bindings).map(|_| binding(rng)).collect(),
        constants: random_bytes(rng, 100),
        arena_bytes: rng.u32(1 << 21..),
        kernels: (0..kernels).map(|_| random_kernel(rng)).collect(),
    }
}

#[test]
fn images_read_back_with_their_constants_aligned_and_in_place() {
    for seed in 0..300 {
        let image = random_image(seed);
        let bytes = image.to_bytes().unwrap();
        let Image { memory, board, bindings, constants, arena_bytes, kernels, commands } =
            Image::parse(&bytes).unwrap();
        let offset = bytes.len() - constants.len();
        assert_eq!(constants.as_ptr(), bytes[offset..].as_ptr());
        assert_eq!(offset % 64, 0);
        assert_eq!(
            Image { memory, board, bindings, constants: constants.to_vec(), arena_bytes, kernels, commands },
            image
        );
    }
}

#[test]
fn every_flipped_bit_and_every_truncation_is_refused() {
    for seed in 0..10 {
        let mut bytes = random_image(seed).to_bytes().unwrap();
        for bit in 0..8 * bytes.len() {
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(Image::parse(&bytes).is_err(), "seed {seed}, bit {bit}");
            bytes[bit / 8] ^= 1 << (bit % 8);
        }
        for length in 0..bytes.len() {
            assert!(Image::parse(&bytes[..length]).is_err(), "seed {seed}, length {length}");
        }
    }
}

#[test]
fn damage_under_a_valid_checksum_is_refused_or_gives_a_valid_image() {
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = random_image(seed).to_bytes().unwrap();
        let offset = rng.usize(20..bytes.len());
        bytes[offset] = rng.u8(..);
        let checksum = crc32fast::hash(&bytes[20..]);
        bytes[16..20].copy_from_slice(&checksum.to_le_bytes());
        if let Ok(image) = Image::parse(&bytes) {
            assert_eq!(image.to_bytes().unwrap().len(), bytes.len(), "seed {seed}");
        }
    }
}

#[test]
fn errors_name_their_cause() {
    let mut bytes = random_image(1).to_bytes().unwrap();
    assert_eq!(Image::parse(b"\x7fELF"), Err(Error::NotAnImage));
    assert_eq!(Image::parse(&bytes[..30]), Err(Error::Truncated { needed: bytes.len(), present: 30 }));
    bytes[24] ^= 1;
    assert_eq!(Image::parse(&bytes), Err(Error::Checksum));
    bytes[8] = 4;
    assert_eq!(Image::parse(&bytes), Err(Error::UnknownVersion(4)));
}

#[test]
fn a_binding_of_any_size_takes_the_length_that_is_passed() {
    let mut image = random_image(1);
    image.bindings = vec![Binding::new(8, Access::Read); 2];
    image.commands = Command::in_order(2, 1);
    image.bindings[1].bytes = Binding::ANY_SIZE;
    let bytes = image.to_bytes().unwrap();
    let mut read = Image::parse(&bytes).unwrap();
    read.size_bindings([100, 200]);
    assert_eq!([read.bindings[0].bytes, read.bindings[1].bytes], [8, 200]);
}

#[test]
fn code_that_overflows_itcm_cannot_be_written() {
    let mut image = random_image(2);
    image.kernels[0].segments = vec![Segment { address: 4, bytes: vec![0; 0x2000] }];
    assert!(matches!(image.to_bytes(), Err(Error::OutsideMemory { part: "segment", address: 4, .. })));
}

#[test]
fn pointers_move_with_the_repeats_around_them() {
    let point = |slot, offset, strides: &[i32]| {
        Command::Point(Pointer { slot, base: Base::Arena, offset, strides: strides.to_vec() })
    };
    let inner =
        [Command::Repeat(3), point(8, 50, &[100, -1]), point(12, 0, &[]), Command::Run(0), Command::End];
    let commands = [&[Command::Load(0), Command::Repeat(2)], &inner[..], &[Command::End]].concat();
    let image = Image { commands, ..random_image(1) };
    let turns: Vec<_> = image.turns(&[0, 1000]).map(|turn| (turn.loads.len(), turn.table)).collect();
    let expected =
        [(1, 1050u32), (0, 1049), (0, 1048), (0, 1150), (0, 1149), (0, 1148)].map(|(loads, address)| {
            (loads, vec![(MEMORY.dtcm_base + 8, [address, 1000].map(u32::to_le_bytes).concat())])
        });
    assert_eq!(turns, expected);
}

#[test]
fn commands_that_cannot_be_carried_out_are_refused() {
    use Command::*;
    let point = |slot, base, strides| Point(Pointer { slot, base, offset: 0, strides });
    for (commands, expected) in [
        (vec![Run(9)], "names no kernel"),
        (vec![End], "ends no repeat"),
        (vec![Repeat(2)], "is missing, and should end a repeat"),
        (vec![Repeat(0), End], "repeats never, or too deep"),
        (vec![Repeat(1); 5], "repeats never, or too deep"),
        (vec![Repeat(u32::MAX), End], "makes the launch too long"),
        (vec![point(0x8000, Base::Arena, vec![])], "writes outside DTCM"),
        (vec![point(0, Base::Binding(9), vec![])], "names no binding"),
        (vec![point(0, Base::Arena, vec![1])], "has more strides than repeats"),
    ] {
        let outcome = Image { commands, ..random_image(1) }.to_bytes();
        assert!(matches!(outcome, Err(Error::Command { fault, .. }) if fault == expected), "{expected}");
    }
}
