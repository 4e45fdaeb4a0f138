//! The rules that hold for every image, checked when it is written and again when it is read.

use std::ops::Range;

use crate::{Error, Image, Kernel, table};

impl<Constants> Image<Constants> {
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let itcm = 0..u64::from(self.memory.itcm_bytes);
        let dtcm = span(self.memory.dtcm_base, self.memory.dtcm_bytes as usize);
        // The runtime allocates both TCMs.
        if !coralnpu_target::MemoryMap::from(self.memory).is_possible() {
            return Err(Error::MemoryMap);
        }
        if table::reserved_bytes(self.bindings.len()) > self.memory.dtcm_bytes {
            return Err(Error::TooManyBindings(self.bindings.len()));
        }
        self.kernels.iter().try_for_each(|kernel| validate_kernel(kernel, &itcm, &dtcm))
    }
}

fn validate_kernel(kernel: &Kernel, itcm: &Range<u64>, dtcm: &Range<u64>) -> Result<(), Error> {
    let outside = |part, address| Err(Error::OutsideMemory { kernel: kernel.name.clone(), part, address });
    if !contains(itcm, &span(kernel.entry, 4)) {
        return outside("entry", kernel.entry);
    }
    for segment in &kernel.segments {
        let bytes = span(segment.address, segment.bytes.len());
        if !contains(itcm, &bytes) && !contains(dtcm, &bytes) {
            return outside("segment", segment.address);
        }
    }
    if u64::from(kernel.dtcm_used) > dtcm.end - dtcm.start {
        return outside("data", dtcm.start as u32);
    }
    if !kernel.stack.is_empty() && !contains(dtcm, &span(kernel.stack.start, kernel.stack.len())) {
        return outside("stack", kernel.stack.start);
    }
    Ok(())
}

fn span(start: u32, bytes: usize) -> Range<u64> {
    u64::from(start)..u64::from(start) + bytes as u64
}

fn contains(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
