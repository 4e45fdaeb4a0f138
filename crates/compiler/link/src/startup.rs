//! The code that prepares the core and calls a dispatch once for each workgroup, as IREE's runtime would.

use coralnpu_isa::{Condition, CsrOp, CsrSource, Inst, Lmul, Sew, StoreOp, SystemOp, VType, XReg, csr};
use coralnpu_target::Features;

use crate::Workgroups;

/// Offsets of the parts of [`State`]. IREE assumes that the two structures are 16-byte aligned.
const WORKGROUP_STATE: u32 = 48;
const BINDING_LENGTHS: u32 = 80;

/// IREE's `iree_hal_executable_dispatch_state_v0_t` and `workgroup_state_v0_t`, with 32-bit pointers.
pub struct State<'a> {
    pub address: u32,
    /// The address of the list of the bindings' addresses.
    pub binding_addresses: u32,
    pub binding_bytes: &'a [u32],
    pub local_memory: u32,
    pub workgroups: Workgroups,
}

impl State<'_> {
    pub fn bytes(bindings: usize) -> u32 {
        BINDING_LENGTHS + 4 * bindings as u32
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let [x, y, z] = self.workgroups.count;
        // The last word of the counts also holds the concurrency, 1, and the number of bindings.
        let counts = [x, y, z | 1 << 16 | (self.binding_bytes.len() as u32) << 24];
        let (workgroup_size, push_constants) = ([1, 1, 1], 0);
        let mut words = [workgroup_size, counts].concat();
        words.extend([push_constants, self.binding_addresses, self.address + BINDING_LENGTHS]);
        words.resize(WORKGROUP_STATE as usize / 4, 0);
        let (workgroup_id, processor) = ([0; 3], 0);
        words.extend(workgroup_id);
        words.extend([processor, self.local_memory, self.workgroups.local_bytes]);
        words.resize(BINDING_LENGTHS as usize / 4, 0);
        words.extend(self.binding_bytes);
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }
}

/// The start-up code at `address` for the dispatch at `function`.
pub fn code(address: u32, function: u32, stack_top: u32, state: &State, features: &Features) -> Vec<Inst> {
    let write_csr = |op, csr| Inst::Csr { op, rd: XReg::ZERO, csr, src: CsrSource::X(XReg::T0) };
    let back_to = |target: usize, code: &[Inst]| 4 * (target as i32 - code.len() as i32);

    // A trap halts the core with its fault bit set, at the `ebreak` that the first jump skips.
    let mut code = vec![Inst::Jal { rd: XReg::T0, offset: 8 }, Inst::System(SystemOp::Ebreak)];
    let fault = 1;
    code.push(write_csr(CsrOp::Write, csr::MTVEC));
    code.extend(Inst::li(XReg::T0, csr::FLOAT_AND_VECTOR_ON));
    code.push(write_csr(CsrOp::Set, csr::MSTATUS));
    if features.f {
        code.push(Inst::csrwi(csr::FRM, 0));
    }
    if features.zve32x {
        // The core traps or hangs on a whole-register access that comes before any `vset*`.
        code.push(Inst::vsetivli(XReg::ZERO, 1, VType::new(Sew::E32, Lmul::M1)));
    }
    code.extend(Inst::li(XReg::SP, stack_top as i32));
    code.extend(Inst::li(XReg::S1, state.address as i32));

    let axes = [XReg::S2, XReg::S3, XReg::S4].into_iter().zip(state.workgroups.count).enumerate();
    let mut loops = Vec::new();
    for (axis, (id, count)) in axes.rev().filter(|(_, (_, count))| *count > 1) {
        code.push(Inst::addi(id, XReg::ZERO, 0));
        loops.push((code.len(), id, count));
        let offset = WORKGROUP_STATE as i32 + 4 * axis as i32;
        code.push(Inst::Store { op: StoreOp::Sw, src: id, base: XReg::S1, offset });
    }

    // The first argument is the environment, which only code with imports reads.
    code.push(Inst::addi(XReg::A0, XReg::S1, 0));
    code.push(Inst::addi(XReg::A1, XReg::S1, 0));
    code.push(Inst::addi(XReg::A2, XReg::S1, WORKGROUP_STATE as i32));
    code.push(Inst::Jal { rd: XReg::RA, offset: function.wrapping_sub(address) as i32 + back_to(0, &code) });
    code.push(Inst::Branch {
        condition: Condition::Ne,
        rs1: XReg::A0,
        rs2: XReg::ZERO,
        offset: back_to(fault, &code),
    });

    for (start, id, count) in loops.into_iter().rev() {
        code.push(Inst::addi(id, id, 1));
        code.extend(Inst::li(XReg::T0, count as i32));
        code.push(Inst::Branch {
            condition: Condition::Ltu,
            rs1: id,
            rs2: XReg::T0,
            offset: back_to(start, &code),
        });
    }
    code.push(Inst::MPAUSE);
    code
}
