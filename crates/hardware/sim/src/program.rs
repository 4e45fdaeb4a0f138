//! ITCM, decoded as it is reached. The core cannot store to ITCM, so nothing goes stale during a run.

use std::collections::BTreeMap;

use coralnpu_isa::{Inst, SystemOp, XReg};
use coralnpu_timing::OpId;

use crate::Cause;
use crate::bus::{get_le, span};
use crate::vector::Kernel;

/// One instruction, with all that can be worked out before it runs.
#[derive(Clone, Copy)]
pub struct Slot {
    pub inst: Inst,
    /// The `Cpu::context` under which the instruction was checked and the fields below were made.
    pub context: u32,
    /// The bits of the context that matter to this instruction.
    pub context_mask: u32,
    pub timing: OpId,
    /// The loop of a vector arithmetic instruction.
    pub kernel: Kernel,
    /// Whether it halts, or moves `sp`: either needs a look after it has run.
    pub watched: bool,
}

impl Slot {
    /// A slot that matches no context.
    pub fn empty() -> Self {
        Self {
            inst: Inst::MPAUSE,
            context: u32::MAX,
            context_mask: 0,
            timing: OpId::default(),
            kernel: |_, _, _| {},
            watched: false,
        }
    }

    pub fn is_watched(inst: Inst) -> bool {
        // `lui sp` and `auipc sp` are half of an address, and may lie outside the stack.
        let moves_sp = inst.scalar_registers().writes.x == 1 << XReg::SP.index()
            && !matches!(inst, Inst::Lui { .. } | Inst::Auipc { .. });
        moves_sp || inst == Inst::System(SystemOp::Mpause)
    }
}

pub struct Program<'a> {
    base: u32,
    code: &'a [u8],
    /// Grows to the highest address that has run.
    slots: Vec<Slot>,
    /// Slots that were replaced when the context changed, by pc and context, for when it changes back.
    displaced: BTreeMap<(u32, u32), Slot>,
}

impl<'a> Program<'a> {
    pub fn new(base: u32, code: &'a [u8]) -> Self {
        Self { base, code, slots: Vec::new(), displaced: BTreeMap::new() }
    }

    pub fn inst_at(&self, pc: u32) -> Option<Inst> {
        self.decode(pc).ok()
    }

    fn decode(&self, pc: u32) -> Result<Inst, Cause> {
        let word = get_le(self.code.get(span(self.base, pc, 4)).ok_or(Cause::Fetch)?);
        Inst::decode(word).ok_or(Cause::IllegalWord(word))
    }

    fn index(&self, pc: u32) -> usize {
        (pc.wrapping_sub(self.base) / 4) as usize
    }

    /// The slot at `pc`, if it was prepared under `context`.
    #[inline]
    pub fn get(&self, pc: u32, context: u32) -> Option<&Slot> {
        self.slots.get(self.index(pc)).filter(|slot| slot.context == context & slot.context_mask)
    }

    /// Makes the slot at `pc` one for `context`, with `prepare` if there has never been one.
    #[cold]
    pub fn refresh(
        &mut self,
        pc: u32,
        context: u32,
        prepare: impl FnOnce(Inst) -> Result<Slot, Cause>,
    ) -> Result<(), Cause> {
        let index = self.index(pc);
        let known = self.slots.get(index).filter(|slot| slot.context != Slot::empty().context);
        let slot = match known {
            None => prepare(self.decode(pc)?)?,
            Some(old) => {
                self.displaced.insert((pc, old.context), *old);
                self.displaced
                    .get(&(pc, context & old.context_mask))
                    .copied()
                    .map_or_else(|| prepare(old.inst), Ok)?
            }
        };
        if index >= self.slots.len() {
            self.slots.resize(index + 1, Slot::empty());
        }
        self.slots[index] = slot;
        Ok(())
    }
}
