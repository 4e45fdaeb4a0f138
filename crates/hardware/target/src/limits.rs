//! What the user lets a kernel use, where that is less than the hardware has.

/// Bounds on the code generators. The default leaves every choice to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    /// Without one, each kernel shares out DTCM as it needs.
    pub partition: Option<Partition>,
    /// Tiles are sized as if each had this many copies.
    pub buffers_per_operand: u32,
    /// How many vector registers a kernel may use, 1 to 32.
    pub vector_registers: u32,
    /// The most copies that unrolling may make of a loop's body.
    pub max_unroll: Option<u32>,
    /// The share of ITCM for kernels, if it is not three quarters.
    pub kernel_bytes: Option<u32>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            partition: None,
            buffers_per_operand: 1,
            vector_registers: 32,
            max_unroll: None,
            kernel_bytes: None,
        }
    }
}

/// A fixed division of DTCM between tiles, static data and the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Partition {
    pub stack_bytes: u32,
    /// Kept for static data.
    pub reserve_bytes: u32,
}

impl Partition {
    /// The tile budget is a multiple of this.
    pub const GRANULE_BYTES: u32 = 4 << 10;

    /// What is left for tiles in a DTCM of `dtcm_bytes`.
    pub fn tile_bytes(self, dtcm_bytes: u32) -> u32 {
        let left = dtcm_bytes.saturating_sub(self.stack_bytes).saturating_sub(self.reserve_bytes);
        left - left % Self::GRANULE_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tile_budget_rounds_down() {
        let budget = |stack: u32, reserve: u32| {
            Partition { stack_bytes: stack << 10, reserve_bytes: reserve << 10 }.tile_bytes(32 << 10) >> 10
        };
        assert_eq!(
            [budget(4, 4), budget(2, 0), budget(16, 9), budget(30, 1), budget(64, 4)],
            [24, 28, 4, 0, 0]
        );
    }
}
