//! ITCM, decoded as it is reached. The core cannot store to ITCM, so only the DMA engine makes anything stale.

use std::collections::hash_map::Entry;
use std::ops::Range;

use coralnpu_isa::{Inst, SystemOp, XReg};
use coralnpu_timing::OpId;
use rustc_hash::FxHashMap as HashMap;

use crate::Cause;
use crate::bus::{Bus, get_le, span};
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
    /// Whether it halts, is `fence.i`, or moves `sp`: each needs a look after it has run.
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
        moves_sp || matches!(inst, Inst::System(SystemOp::Mpause | SystemOp::FenceI))
    }
}

/// The instruction that the core fetches from `pc`.
pub fn decode(bus: &Bus<'_, '_>, pc: u32) -> Result<Inst, Cause> {
    let word = get_le(bus.itcm.get(span(bus.map.itcm.base, pc, 4)).ok_or(Cause::Fetch)?);
    if bus.unfenced.as_ref().is_some_and(|it| it.start < pc + 4 && pc < it.end) {
        return Err(Cause::Dma("code that the engine has loaded runs before a fence.i"));
    }
    Inst::decode(word).ok_or(Cause::IllegalWord(word))
}

pub struct Program {
    base: u32,
    /// Grows to the highest address that has run.
    slots: Vec<Slot>,
    /// Every slot that was made, by instruction and context, for when that context or that code comes back.
    prepared: HashMap<(Inst, u32), Slot>,
}

impl Program {
    pub fn new(base: u32) -> Self {
        Self { base, slots: Vec::new(), prepared: HashMap::default() }
    }

    /// Drops what was decoded from every address.
    pub fn unload(&mut self) {
        self.slots.clear();
    }

    /// How many different slots have been made.
    pub fn variety(&self) -> usize {
        self.prepared.len()
    }

    fn index(&self, pc: u32) -> usize {
        (pc.wrapping_sub(self.base) / 4) as usize
    }

    /// The slot at `pc`, if it was prepared under `context`.
    #[inline]
    pub fn get(&self, pc: u32, context: u32) -> Option<&Slot> {
        self.slots.get(self.index(pc)).filter(|slot| slot.context == context & slot.context_mask)
    }

    /// The instruction at `pc`, if it has been decoded.
    pub fn known(&self, pc: u32) -> Option<Inst> {
        self.slots
            .get(self.index(pc))
            .filter(|slot| slot.context != Slot::empty().context)
            .map(|slot| slot.inst)
    }

    /// Drops what was decoded from these addresses.
    #[cold]
    pub fn forget(&mut self, addresses: &Range<u32>) {
        let (first, last) = (self.index(addresses.start), self.index(addresses.end - 1));
        self.slots
            .iter_mut()
            .take(last + 1)
            .skip(first)
            .for_each(|slot| slot.context = Slot::empty().context);
    }

    /// Makes the slot at `pc` one for `inst` under `context`, with `prepare` if there has never been one.
    #[cold]
    pub fn refresh(
        &mut self,
        pc: u32,
        inst: Inst,
        context: u32,
        prepare: impl FnOnce() -> Result<Slot, Cause>,
    ) -> Result<(), Cause> {
        let index = self.index(pc);
        let slot = match self.prepared.entry((inst, context)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(prepare()?),
        };
        if index >= self.slots.len() {
            self.slots.resize(index + 1, Slot::empty());
        }
        self.slots[index] = slot;
        Ok(())
    }
}
