//! Turns the host's pointers into slices. All else reaches the host's memory only through these, in safe code.

use std::ops::Range;
use std::{ptr, slice};

use coralnpu_image::{Access, Image};
use coralnpu_stats::Settings;

use crate::device::Device;
use crate::error::Error;
use crate::launch::{Buffer, allocate};

#[repr(C)]
pub struct RawBuffer {
    base: *mut u8,
    offset: usize,
    length: usize,
}

/// Launches as the host would, on ranges of `memory`, which may overlap. It is for tests and the fuzzer.
///
/// # Panics
/// If a range is not within `memory`.
pub fn launch_within(memory: &mut [u8], ranges: &[Range<usize>], settings: Settings) -> Result<(), Error> {
    assert!(ranges.iter().all(|range| memory.get(range.clone()).is_some()));
    let base = memory.as_mut_ptr();
    let buffers: Vec<_> =
        ranges.iter().map(|range| RawBuffer { base, offset: range.start, length: range.len() }).collect();
    // SAFETY: the buffers lie in `memory`, which is borrowed for the call.
    unsafe { launch(&Device::new(settings)?, &buffers) }
}

/// Runs the image that is the first buffer. The rest are its bindings.
///
/// # Safety
/// The buffers must be valid. While the call lasts, nothing else may write them, nor read the bytes that the
/// kernels write.
pub unsafe fn launch(device: &Device, buffers: &[RawBuffer]) -> Result<(), Error> {
    let (image_buffer, bindings) = buffers.split_first().ok_or(coralnpu_image::Error::NotAnImage)?;
    // SAFETY: the caller's promise, and `check_bindings` refuses a writable binding that overlaps it.
    let mut image = Image::parse(unsafe { image_buffer.read_only() })?;
    image.size_bindings(bindings.iter().map(|buffer| buffer.length));
    let bindings = check_bindings(&image, image_buffer, bindings)?;
    // This also bounds the copies.
    image.external_regions().ok_or(Error::ExternalMemoryFull)?;

    // Rust forbids reading memory that is borrowed for writing, so such an input is read from a copy.
    let mut copies = vec![None; bindings.len()];
    for (index, (buffer, access)) in bindings.iter().enumerate() {
        if *access == Access::Read && overlaps_writable(&bindings, index) {
            let copy = copies[index].insert(allocate(buffer.length)?);
            // SAFETY: nothing is borrowed for writing yet.
            copy.copy_from_slice(unsafe { buffer.read_only() });
        }
    }
    let buffers = bindings.iter().zip(&copies).map(|((buffer, access), copy)| match (copy, access) {
        (Some(copy), _) => Buffer::ReadOnly(copy),
        // SAFETY: it overlaps no writable binding, or it would have been copied.
        (None, Access::Read) => Buffer::ReadOnly(unsafe { buffer.read_only() }),
        // SAFETY: no other borrow overlaps it, by `check_bindings` and the copies.
        (None, _) => Buffer::Writable(unsafe { buffer.writable() }),
    });
    device.launch(&image, buffers.collect())
}

/// Checks the passed buffers against the image, and cuts each to the size that the image declares.
fn check_bindings(
    image: &Image<&[u8]>,
    image_buffer: &RawBuffer,
    passed: &[RawBuffer],
) -> Result<Vec<(RawBuffer, Access)>, Error> {
    if passed.len() != image.bindings.len() {
        return Err(Error::BindingCount { passed: passed.len(), expected: image.bindings.len() });
    }
    let mut bindings = Vec::new();
    for (index, (buffer, binding)) in passed.iter().zip(&image.bindings).enumerate() {
        if buffer.length < binding.bytes as usize {
            return Err(Error::BindingSize { index, passed: buffer.length, expected: binding.bytes });
        }
        let buffer = RawBuffer { length: binding.bytes as usize, ..*buffer };
        let overlaps_image = buffer.overlaps(image_buffer);
        bindings.push((buffer, binding.access));
        if binding.access != Access::Read && (overlaps_image || overlaps_writable(&bindings, index)) {
            return Err(Error::Overlap(index));
        }
    }
    Ok(bindings)
}

/// Whether binding `index` shares a byte with another that is writable.
fn overlaps_writable(bindings: &[(RawBuffer, Access)], index: usize) -> bool {
    let mut others = bindings.iter().enumerate().filter(|&(other, _)| other != index);
    others.any(|(_, (buffer, access))| *access != Access::Read && buffer.overlaps(&bindings[index].0))
}

impl RawBuffer {
    /// The host may pass a null pointer for an empty buffer, which a slice cannot hold.
    fn start(&self) -> *mut u8 {
        if self.length == 0 { ptr::dangling_mut() } else { self.base.wrapping_add(self.offset) }
    }

    fn overlaps(&self, other: &Self) -> bool {
        let (first, second) = (self.start().addr(), other.start().addr());
        first.max(second) < (first + self.length).min(second + other.length)
    }

    /// # Safety
    /// The bytes must be readable, and not written while the slice lives.
    unsafe fn read_only<'a>(&self) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.start(), self.length) }
    }

    /// # Safety
    /// The bytes must be writable, and not otherwise borrowed while the slice lives.
    unsafe fn writable<'a>(&self) -> &'a mut [u8] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.start(), self.length) }
    }
}
