//! The kernel container, and then its launch on the simulator, between guards.

use std::ops::Range;

use coralnpu_image::{Access, Binding, Image};
use coralnpu_runtime::launch_within;
use coralnpu_stats::Settings;
use coralnpu_target::DDR;

use crate::told;

/// Where the header has the length and the checksum, which covers all that follows.
const LENGTH: Range<usize> = 12..16;
const CHECKSUM: Range<usize> = 16..20;

const GUARD_BYTES: usize = 256;

/// An image that needs a larger binding is passed this much, and must be refused.
const MAX_BINDING_BYTES: u32 = 1 << 14;
const ANY_SIZE_BYTES: u32 = 96;

/// More is allowed up to the size of DDR, and only takes time.
const MAX_ARENA_BYTES: u32 = 1 << 20;

const MAX_RUNS: usize = 64;
const INSTRUCTION_LIMIT: u64 = 2000;

/// The length and the checksum are repaired. The checksum that was there says which bindings overlap.
pub fn image(bytes: &[u8]) -> bool {
    told(Image::parse(bytes));
    let Some(overlaps) = bytes.get(CHECKSUM) else { return false };
    let mut sealed = bytes.to_vec();
    sealed[LENGTH].copy_from_slice(&(bytes.len() as u32).to_le_bytes());
    sealed[CHECKSUM].copy_from_slice(&crc32fast::hash(&bytes[CHECKSUM.end..]).to_le_bytes());
    let Some(image) = told(Image::parse(&sealed)) else { return false };
    assert_eq!(Image::parse(&image.to_bytes().unwrap()).unwrap(), image);
    let is_long = image.turns(&vec![0; 2 + image.bindings.len()]).nth(MAX_RUNS).is_some();
    if is_long || (MAX_ARENA_BYTES..DDR.size).contains(&image.arena_bytes) {
        return true;
    }

    let own = GUARD_BYTES..GUARD_BYTES + sealed.len();
    let mut ranges = vec![own];
    for (index, binding) in image.bindings.iter().enumerate() {
        let last = &ranges[index];
        let is_overlapping = overlaps[0] == 0xff && overlaps[1] >> (index % 8) & 1 == 1;
        let start = if is_overlapping { last.start + last.len() / 2 } else { last.end + GUARD_BYTES };
        let bytes = if binding.bytes == Binding::ANY_SIZE { ANY_SIZE_BYTES } else { binding.bytes };
        ranges.push(start..start + bytes.min(MAX_BINDING_BYTES) as usize);
    }
    // A read outside the buffers would show as a difference between two launches with other guards.
    let [first, second] = [0x11, 0xee].map(|guard| launch(&sealed, &image.bindings, &ranges, guard));
    assert!(first == second, "the launch depends on memory outside its buffers");
    true
}

/// Checks that only writable bindings change. Gives the error, and what they hold.
fn launch(
    image: &[u8],
    bindings: &[Binding],
    ranges: &[Range<usize>],
    guard: u8,
) -> (Option<String>, Vec<u8>) {
    let mut before = vec![guard; ranges.iter().map(|range| range.end).max().unwrap_or(0) + GUARD_BYTES];
    ranges.iter().for_each(|range| before[range.clone()].fill(1));
    before[ranges[0].clone()].copy_from_slice(image);
    let mut memory = before.clone();
    let settings = Settings {
        instruction_limit: INSTRUCTION_LIMIT,
        collect_stack: true,
        collect_dma: true,
        ..Settings::default()
    };
    let error = launch_within(&mut memory, ranges, settings).err().map(|error| error.to_string());

    assert!(memory[ranges[0].clone()] == *image, "the launch changed its image");
    let mut results = Vec::new();
    for (_, range) in bindings.iter().zip(&ranges[1..]).filter(|(binding, _)| binding.access != Access::Read)
    {
        results.extend_from_slice(&memory[range.clone()]);
        before[range.clone()].copy_from_slice(&memory[range.clone()]);
    }
    assert!(memory == before, "the launch wrote outside its writable bindings");
    (error, results)
}
