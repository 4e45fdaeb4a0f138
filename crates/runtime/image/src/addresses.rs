//! Where the parts of an image lie in the NPU's address space.

use coralnpu_target::{DDR, Region};

use crate::{BUFFER_ALIGNMENT, Image, Kernel, MemoryMap};

impl From<coralnpu_target::MemoryMap> for MemoryMap {
    fn from(map: coralnpu_target::MemoryMap) -> Self {
        Self { itcm_bytes: map.itcm.size, dtcm_base: map.dtcm.base, dtcm_bytes: map.dtcm.size }
    }
}

impl From<MemoryMap> for coralnpu_target::MemoryMap {
    fn from(map: MemoryMap) -> Self {
        Self {
            itcm: Region { base: 0, size: map.itcm_bytes },
            dtcm: Region { base: map.dtcm_base, size: map.dtcm_bytes },
        }
    }
}

impl Kernel {
    pub fn stack_region(&self) -> Option<Region> {
        (!self.stack.is_empty()).then(|| Region { base: self.stack.start, size: self.stack.len() as u32 })
    }
}

impl<Constants: AsRef<[u8]>> Image<Constants> {
    /// The constants, the arena and each binding in DDR, if it holds them. An unmapped gap follows each, so that
    /// running off the end of one is a fault.
    pub fn external_regions(&self) -> Option<Vec<Region>> {
        let fixed = [u32::try_from(self.constants.as_ref().len()).ok()?, self.arena_bytes];
        let mut next = DDR.base;
        let place = |size: u32| {
            let base = next;
            next = base
                .checked_add(size)?
                .checked_add(BUFFER_ALIGNMENT)?
                .checked_next_multiple_of(BUFFER_ALIGNMENT)?;
            (next <= DDR.end()).then_some(Region { base, size })
        };
        fixed.into_iter().chain(self.bindings.iter().map(|binding| binding.bytes)).map(place).collect()
    }
}
