//! Emits the code of one nest under one schedule: tile loops, staging through DTCM, and blocks.

mod block;
mod bounded;
pub mod constants;
pub mod copy;
pub mod decode;
mod evaluate;
mod footprint;
pub mod frame;
mod layout;
pub mod matrix;
mod narrow;
pub mod operand;
mod pack;
pub mod prefetch;
mod reader;
pub mod scalar;
pub mod schedule;
mod tiles;
mod total;
pub mod turns;
mod value;
mod vector;

use std::ops::Range;

use coralnpu_image::Base;
use coralnpu_target::{Place, Target};

pub use layout::{Arrangement, Blocked, Layout};
pub use narrow::NarrowSums;
pub use tiles::emit;
pub use value::sew_of;

/// Where a buffer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Home {
    Dtcm {
        address: u32,
    },
    /// `offset` bytes after the address that is `slot` bytes into the launch's address table.
    External {
        slot: u32,
        offset: u32,
    },
}

impl Home {
    pub fn is_external(self) -> bool {
        matches!(self, Self::External { .. })
    }

    pub fn place(self) -> Place {
        match self {
            Self::Dtcm { .. } => Place::Tcm,
            Self::External { slot, .. } if slot == Base::Constants.slot() => Place::Weights,
            Self::External { .. } => Place::Arena,
        }
    }
}

/// What surrounds a nest.
#[derive(Clone)]
pub struct Surroundings<'a> {
    pub target: &'a Target,
    /// One for each buffer.
    pub homes: &'a [Home],
    /// For each buffer, the bytes that a turn of the repeat at each depth moves it.
    pub moves: &'a [Vec<i64>],
    /// Where the address table has the [`turns`].
    pub turns_slot: u32,
    /// Where the nest's constants start.
    pub constants: Home,
    /// The addresses of DTCM that it may use for tiles.
    pub workspace: Range<u32>,
    /// How often it runs for each time that its code is loaded.
    pub runs: u64,
    pub purpose: Purpose,
}

/// What the code is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Timing the blocks alone: the copies are left out.
    TimeBlocks,
    Compare,
    /// Running: its hot loops are polished.
    Run,
}
