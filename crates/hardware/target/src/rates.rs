//! Peak rates, for the roofline model and for lower bounds on run time.

/// The clock that upstream assumes.
pub const CLOCK_MHZ: u32 = 800;

/// The peak of the 128-bit external bus.
pub const BUS_BYTES_PER_NS: f64 = 12.8;

/// Multiply-accumulates a cycle into 32-bit lanes, integer or float, on the vector unit.
pub const RVV_MACS_PER_CYCLE: u32 = 8;

/// Multiply-accumulates a cycle on the matrix unit for 32-bit inputs; twice that at 16 bits, four times at 8.
pub const ZVT_MACS_PER_CYCLE: u32 = 64;

/// Rows and columns of a matrix tile.
pub const TILE_EDGE: u32 = 16;

/// Operations a nanosecond on the matrix unit, for 32-bit inputs and full tiles.
pub const ZVT_OPS_PER_NS: f64 = (2 * ZVT_MACS_PER_CYCLE * CLOCK_MHZ) as f64 / 1000.0;

/// Operations a nanosecond on 32-bit lanes of a vector unit with `vlen`-bit registers.
pub fn rvv_ops_per_ns(vlen: u32) -> f64 {
    f64::from(vlen) / 10.0
}
