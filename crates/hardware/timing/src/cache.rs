//! A pipeline that remembers what each stretch of code did to it, so that a loop is modelled only until
//! it settles. Its counts are exactly those of [`Pipeline`].

use std::collections::HashMap;

use coralnpu_target::{Board, Place, ROW_BYTES};

use crate::resource::Rebase;
use crate::{Cycle, Facts, Op, Pipeline};

/// A stretch ends at the first taken branch after this many instructions.
const SHORTEST_STRETCH: usize = 48;
/// Bounds on the memory that code with no settled behaviour can take.
const MOST_STATES: usize = 4096;
const MOST_STRETCHES: usize = 16;

/// Names an [`Op`] within one [`CachedPipeline`].
#[derive(Clone, Copy, Debug, Default)]
pub struct OpId(u32);

/// One execution:
/// `| op 63:32 | idle tile rows 31:27 | rows 26:16 | bits of dividend 15:8 | misaligned 7 | place 6:5 | taken 4 | pc 3:0 |`
#[derive(Clone, Copy, PartialEq)]
struct Step(u64);

impl Step {
    #[inline]
    fn new(op: OpId, facts: Facts) -> Self {
        let flags = u32::from(facts.misaligned) << 7
            | (facts.place as u32) << 5
            | u32::from(facts.taken) << 4
            | (facts.pc % ROW_BYTES);
        let counts =
            u32::from(facts.idle_tile_rows) << 27 | facts.rows << 16 | u32::from(facts.dividend_bits) << 8;
        Self(u64::from(op.0) << 32 | u64::from(counts | flags))
    }

    fn op(self) -> usize {
        (self.0 >> 32) as usize
    }

    fn facts(self) -> Facts {
        let low = self.0 as u32;
        let [misaligned, taken] = [7, 4].map(|bit| low >> bit & 1 != 0);
        Facts {
            pc: low % ROW_BYTES,
            taken,
            rows: low >> 16 & 0x7ff,
            place: [Place::Tcm, Place::Arena, Place::Weights][low as usize >> 5 & 3],
            misaligned,
            dividend_bits: (low >> 8) as u8,
            idle_tile_rows: (low >> 27) as u8,
        }
    }
}

/// A pipeline whose times count from just before its latest dispatch, and what has followed it.
struct State {
    pipeline: Pipeline,
    stretches: Vec<Stretch>,
}

struct Stretch {
    steps: Vec<Step>,
    next: usize,
    elapsed: Cycle,
}

pub struct CachedPipeline {
    ops: Vec<Op>,

    /// The first is that of a core after reset.
    states: Vec<State>,
    by_fingerprint: HashMap<u64, usize>,
    current: usize,
    /// The cycle from which the current state counts.
    origin: Cycle,
    /// What has been issued since.
    pending: Vec<Step>,
}

impl CachedPipeline {
    pub fn new(board: &Board) -> Self {
        Self {
            ops: Vec::new(),

            states: vec![State { pipeline: Pipeline::new(board), stretches: Vec::new() }],
            by_fingerprint: HashMap::new(),
            current: 0,
            origin: 0,
            pending: Vec::new(),
        }
    }

    /// Starts again at cycle 0, with all that it has learnt.
    pub fn reset(&mut self) {
        (self.current, self.origin) = (0, 0);
        self.pending.clear();
    }

    pub fn register(&mut self, op: Op) -> OpId {
        self.ops.push(op);
        OpId(self.ops.len() as u32 - 1)
    }

    #[inline]
    pub fn issue(&mut self, op: OpId, facts: Facts) {
        self.pending.push(Step::new(op, facts));
        if facts.taken && self.pending.len() >= SHORTEST_STRETCH {
            self.settle();
        }
    }

    /// As [`Pipeline::cycles`].
    pub fn cycles(&mut self) -> u64 {
        self.read(Pipeline::cycles)
    }

    /// The cycle in which `op` would be dispatched if it were issued next.
    pub fn dispatch_cycle(&mut self, op: OpId, facts: Facts) -> u64 {
        let op = self.ops[op.0 as usize];
        self.read(|pipeline| {
            let mut pipeline = pipeline.clone();
            pipeline.issue(&op, facts);
            pipeline.now()
        })
    }

    /// A point in time that `time` takes from the pipeline.
    pub(crate) fn read(&mut self, time: impl FnOnce(&Pipeline) -> Cycle) -> Cycle {
        self.settle();
        self.origin + time(&self.states[self.current].pipeline)
    }

    /// Moves to the state that the pending instructions lead to.
    fn settle(&mut self) {
        let known = self.states[self.current].stretches.iter().find(|stretch| stretch.steps == self.pending);
        let (next, elapsed) = match known {
            Some(stretch) => (stretch.next, stretch.elapsed),
            None => self.model_pending(),
        };
        self.current = next;
        self.origin += elapsed;
        self.pending.clear();
    }

    fn model_pending(&mut self) -> (usize, Cycle) {
        let mut pipeline = self.states[self.current].pipeline.clone();
        for step in &self.pending {
            pipeline.issue(&self.ops[step.op()], step.facts());
        }
        let mut rebase = Rebase::new(pipeline.horizon());
        pipeline.rebase(&mut rebase);
        if self.states.len() == MOST_STATES {
            self.states.truncate(1);
            self.states[0].stretches.clear();
            self.states.push(State { pipeline, stretches: Vec::new() });
            self.by_fingerprint.clear();
            return (1, rebase.origin);
        }
        let known = self.by_fingerprint.get(&rebase.fingerprint).copied();
        let next = known.filter(|&state| self.states[state].pipeline == pipeline).unwrap_or_else(|| {
            self.by_fingerprint.insert(rebase.fingerprint, self.states.len());
            self.states.push(State { pipeline, stretches: Vec::new() });
            self.states.len() - 1
        });
        let stretches = &mut self.states[self.current].stretches;
        stretches.truncate(MOST_STRETCHES - 1);
        stretches.insert(0, Stretch { steps: self.pending.clone(), next, elapsed: rebase.origin });
        (next, rebase.origin)
    }
}
