//! The table of latencies, widths and queue depths, as measured on the RTL. Times are in cycles.

/// Added to the external latency for each row outside the TCMs.
pub const EXTERNAL_ROW_OVERHEAD: u32 = 2;

/// The time on the bus of one row outside the TCMs.
pub const fn external_row_cycles(external_latency: u32) -> u64 {
    external_latency as u64 + EXTERNAL_ROW_OVERHEAD as u64
}

/// The reference SoC's DMA engine, as read from `bus/DmaEngine.scala`. No RTL of it could be run.
pub mod dma {
    /// The least that a TCM takes to answer through the core's slave port.
    pub const TCM_LATENCY: u32 = 3;
    /// Added to the latencies of a beat's read and write. With its poll check, each passes one-entry queues.
    pub const BEAT_OVERHEAD: u32 = 7;
    /// Added to the latency for each row of a descriptor.
    pub const DESCRIPTOR_ROW_OVERHEAD: u32 = 3;
}

/// What a host adds to a kernel's own cycles: three writes of 4 cycles that start it, 5 from the last to the first
/// instruction and from `mpause` to the status, and a read of 5 that sees the halt. A real host is slower.
pub const KERNEL_START: u64 = 22;

/// The scalar core.
pub mod scalar {
    pub const DISPATCH_WIDTH: usize = 4;
    pub const RETIRE_WIDTH: u64 = 8;
    pub const FETCH_BUFFER: usize = 8;
    pub const RETIREMENT_BUFFER: usize = 16;

    /// From fetching a jump that was predicted to fetching its target.
    pub const PREDICTED_JUMP: u8 = 2;
    /// From dispatching a branch that was not predicted to dispatching what follows it.
    pub const MISPREDICTION: u8 = 5;

    // From dispatch to the dispatch of an instruction that uses the result.
    pub const ALU: u8 = 1;
    pub const MULTIPLY: u8 = 2;
    /// Plus one for each significant bit of the dividend.
    pub const DIVIDE: u8 = 3;
    pub const FLOAT: u8 = 2;
    pub const FLOAT_CONVERT: u8 = 5;
    pub const FLOAT_DIVIDE: u8 = 15;
}

/// The one load/store unit.
pub mod memory {
    pub const QUEUE: usize = 4;
    /// From dispatch to the first cycle on the bus.
    pub const ISSUE: u8 = 2;
    /// From a row's last cycle on the bus to its data leaving the unit.
    pub const RESPONSE: u8 = 2;
    /// Vector registers that can wait to enter the unit.
    pub const OPERAND_QUEUE: usize = 4;
    /// Vector registers that can wait to leave it.
    pub const RESULT_QUEUE: usize = 4;
    /// Vector micro-operations in flight.
    pub const PENDING: usize = 8;
}

/// The vector backend. A micro-operation works on one register.
pub mod vector {
    pub const COMMAND_QUEUE: usize = 8;
    pub const DECODE_WIDTH: u64 = 2;
    pub const DISPATCH_WIDTH: u8 = 3;
    pub const READ_PORTS: u8 = 6;
    pub const STATION: usize = 8;
    pub const REORDER_BUFFER: usize = 16;
    pub const RETIRE_WIDTH: u64 = 4;

    /// From scalar dispatch to decode, and again from decode to the dispatch of a micro-operation.
    pub const DECODE: u8 = 2;

    /// A micro-operation's use of its unit.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Cost {
        /// Until the unit can start another.
        pub busy: u8,
        /// Until the result is written back.
        pub latency: u8,
    }

    pub const LOGIC: Cost = Cost { busy: 1, latency: 1 };
    pub const ADD: Cost = Cost { busy: 1, latency: 2 };
    pub const MULTIPLY: Cost = Cost { busy: 1, latency: 2 };
    pub const FLOAT: Cost = Cost { busy: 1, latency: 4 };
    pub const FLOAT_ESTIMATE: Cost = Cost { busy: 1, latency: 5 };
    pub const FLOAT_DIVIDE: Cost = Cost { busy: 14, latency: 14 };
    /// Plus one for every [`DIVIDE_BITS_PER_CYCLE`] significant bits of the largest dividend.
    pub const DIVIDE: Cost = Cost { busy: 2, latency: 2 };
    pub const DIVIDE_BITS_PER_CYCLE: u8 = 3;
    pub const REDUCE: Cost = Cost { busy: 1, latency: 3 };
    /// Plus [`FLOAT_REDUCE_PER_ELEMENT`] for each element.
    pub const FLOAT_REDUCE: Cost = Cost { busy: 0, latency: 1 };
    pub const FLOAT_REDUCE_PER_ELEMENT: u8 = 3;
    pub const GATHER: Cost = Cost { busy: 2, latency: 3 };
    pub const SLIDE_DOWN: Cost = Cost { busy: 3, latency: 3 };
    pub const SLIDE_UP: Cost = Cost { busy: 3, latency: 4 };
}

/// The matrix unit. No RTL of it could be run: these are published figures.
pub mod matrix {
    use super::vector::Cost;

    /// Each quarter of a multiply or of `vtzero`, and each register of a slice that is moved.
    pub const STEP: Cost = Cost { busy: 1, latency: 1 };
    /// From the start of a multiply to its last write of the tile.
    pub const MULTIPLY: u8 = 12;

    /// The cycles for which a multiply into `tm` rows has the array (`zvt_pe_array.sv`).
    pub fn multiply_cycles(tm: u8) -> u8 {
        tm.div_ceil(2).min(4)
    }
}
