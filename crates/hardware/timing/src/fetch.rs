//! Instruction fetch: one row of ITCM a cycle, into a small buffer.

use coralnpu_target::ROW_BYTES;
use coralnpu_target::latency::scalar;

use crate::Cycle;
use crate::resource::{Queue, Rebase};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fetch {
    buffer: Queue<{ scalar::FETCH_BUFFER }>,
    /// When the instructions of the current row can dispatch.
    arrival: Cycle,
    /// The earliest that those of the next can.
    next_arrival: Cycle,
    /// Instructions of the current row that are still to come.
    left: u32,
}

impl Fetch {
    /// How far back a fetch can still delay a dispatch: through a buffer full of predicted jumps.
    pub const MEMORY: Cycle = (scalar::FETCH_BUFFER as Cycle + 1) * scalar::PREDICTED_JUMP as Cycle;

    pub fn rebase(&mut self, rebase: &mut Rebase) {
        self.buffer.rebase(rebase);
        rebase.times([&mut self.arrival, &mut self.next_arrival]);
    }

    /// The first cycle in which the next instruction, which is at `pc`, can dispatch.
    #[inline]
    pub fn next(&mut self, pc: u32) -> Cycle {
        if self.left == 0 {
            // A row enters the buffer whole or not at all.
            self.left = (ROW_BYTES - pc % ROW_BYTES).div_ceil(4);
            self.arrival = self.next_arrival.max(self.buffer.room_for(self.left as usize));
            self.next_arrival = self.arrival + 1;
        }
        self.left -= 1;
        self.arrival
    }

    /// The entry can be filled in the cycle after it empties, and dispatched from in the one after that.
    #[inline]
    pub fn dispatched(&mut self, cycle: Cycle) {
        self.buffer.hold(cycle + 2);
    }

    #[inline]
    pub fn follow_prediction(&mut self) {
        (self.left, self.next_arrival) = (0, self.arrival + Cycle::from(scalar::PREDICTED_JUMP));
    }

    /// Starts afresh after a jump that was dispatched in `cycle` and not predicted.
    #[inline]
    pub fn redirect(&mut self, cycle: Cycle) {
        (self.left, self.next_arrival) = (0, cycle + Cycle::from(scalar::MISPREDICTION));
    }
}
