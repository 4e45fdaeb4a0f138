//! Memory that the runtime can use in place.

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;

/// The runtime demands this of a buffer, and its kernels may read up to the next multiple.
const ALIGNMENT: usize = 64;

pub struct Aligned {
    start: NonNull<u8>,
    length: usize,
    layout: Layout,
}

// SAFETY: it owns its bytes, as a `Box<[u8]>` does.
unsafe impl Send for Aligned {}
// SAFETY: the same.
unsafe impl Sync for Aligned {}

impl Aligned {
    /// None if there is no memory.
    pub fn zeroed(length: usize) -> Option<Self> {
        let layout = Layout::from_size_align(length.max(1), ALIGNMENT).ok()?.pad_to_align();
        // SAFETY: the size is not zero.
        Some(Self { start: NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?, length, layout })
    }
}

impl Deref for Aligned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: at least `length` bytes were allocated and zeroed.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }
}

impl DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }
}

impl Drop for Aligned {
    fn drop(&mut self) {
        // SAFETY: `zeroed` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}
