//! Seeded property tests of the container: what is written reads back, and damage is refused.

use coralnpu_image::{Access, Binding, Codegen, Error, Image, Kernel, MemoryMap, Segment, table};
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
        bytes: rng.u32(..),
        access: [Access::Read, Access::Write, Access::ReadWrite][rng.usize(..3)],
    };
    Image {
        memory: MEMORY,
        bindings: (0..rng.usize(..5)).map(|_| binding(rng)).collect(),
        constants: random_bytes(rng, 100),
        scratch_bytes: rng.u32(..),
        kernels: (0..rng.usize(1..4)).map(|_| random_kernel(rng)).collect(),
    }
}

#[test]
fn images_read_back_with_their_constants_aligned_and_in_place() {
    for seed in 0..300 {
        let image = random_image(seed);
        let bytes = image.to_bytes().unwrap();
        let Image { memory, bindings, constants, scratch_bytes, kernels } = Image::parse(&bytes).unwrap();
        let offset = bytes.len() - constants.len();
        assert_eq!(constants.as_ptr(), bytes[offset..].as_ptr());
        assert_eq!(offset % 64, 0);
        assert_eq!(Image { memory, bindings, constants: constants.to_vec(), scratch_bytes, kernels }, image);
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
    bytes[8] = 3;
    assert_eq!(Image::parse(&bytes), Err(Error::UnknownVersion(3)));
}

#[test]
fn only_a_binding_of_any_size_needs_version_2() {
    let mut image = random_image(1);
    image.bindings = vec![Binding { bytes: 8, access: Access::Read }; 2];
    assert_eq!(image.to_bytes().unwrap()[8], 1);
    image.bindings[1].bytes = Binding::ANY_SIZE;
    let bytes = image.to_bytes().unwrap();
    assert_eq!(bytes[8], 2);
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
fn the_address_table_matches_its_offsets() {
    let bytes = table::encode(0x11, 0x22, &[0x33, 0x44, 0x55]);
    assert_eq!(bytes[table::CONSTANTS_OFFSET as usize], 0x11);
    assert_eq!(bytes[table::SCRATCH_OFFSET as usize], 0x22);
    assert_eq!(bytes[table::binding_offset(2) as usize], 0x55);
    assert_eq!((bytes.len(), table::reserved_bytes(3), table::reserved_bytes(2)), (20, 32, 16));
}
