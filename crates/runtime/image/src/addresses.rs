//! Where the parts of an image lie in the NPU's address space.

use coralnpu_target::{DDR, Footprint, Region};

use crate::{BUFFER_ALIGNMENT, Binding, Image, Kernel, MemoryMap};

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
    /// What the launch takes of a board's memories, which [`Board::lay_out`](coralnpu_target::Board::lay_out) shares
    /// out. Each binding that has no room in the arena counts as state, and one of dynamic shape as nothing.
    pub fn footprint(&self) -> Footprint {
        let segments = self.kernels.iter().flat_map(|kernel| &kernel.segments);
        let code: usize = segments.map(|segment| segment.bytes.len()).sum();
        let outside =
            self.bindings.iter().filter(|it| it.arena_offset.is_none() && it.bytes != Binding::ANY_SIZE);
        Footprint {
            weights: (self.constants.as_ref().len() + code) as u64,
            arena: self.arena_bytes.into(),
            state: outside.map(|binding| u64::from(binding.bytes)).sum(),
        }
    }

    /// Where a simulator maps the constants, the arena and each of the host's buffers: in DDR, which every simulator
    /// has, if it holds them. An unmapped gap follows each, so that running off the end of one is a fault.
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
