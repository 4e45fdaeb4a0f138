//! Runs the same code on the built-in simulator and on one that we did not write, so that the compiler
//! and the simulator cannot share a mistake.

#![forbid(unsafe_code)]

mod error;
mod launch;
mod oracle;
mod spike;
mod state;

pub use error::Error;
pub use launch::{Launch, find_images};
pub use oracle::{Oracle, Outcome};
pub use state::State;

/// A small seeded generator (SplitMix64), so that a failure can be repeated.
pub struct Random(pub u64);

impl Random {
    pub fn word(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32) as u32
    }

    pub fn below(&mut self, bound: u32) -> u32 {
        self.word() % bound
    }
}
