//! Joins planned nests into kernels, with their start-up code, and kernels into an image.

use coralnpu_graph::Chain;
use coralnpu_image::{Access, Binding, Codegen, Command, Image, Kernel, Segment};
use coralnpu_isa::{CsrOp, CsrSource, Inst, Lmul, Sew, SystemOp, VType, XReg, csr};
use coralnpu_target::Target;

use crate::error::{Cause, Error};
use crate::nest::Program;
use crate::plan::{Planned, PlannedNest};

/// The entry follows the trap handler, which is one instruction at address 0.
const ENTRY_OFFSET: u32 = 4;

/// The most instructions that a kernel has besides its nests'.
pub const FRAME_INSTRUCTIONS: usize = 9;

pub fn assemble(chain: &Chain, program: &Program, planned: Planned, target: &Target) -> Result<Image, Error> {
    let memory = target.memory;
    let room = memory.itcm.size as usize / 4 - FRAME_INSTRUCTIONS;
    let mut kernels = Vec::new();
    let mut first = 0;
    while let Some(nest) = program.nests.get(first) {
        // A step whose nests do not fit ITCM together becomes several kernels.
        let mut length = 0;
        let together =
            (program.nests[first..].iter().zip(&planned.nests[first..])).take_while(|(other, planned)| {
                length += planned.instructions.len();
                other.step == nest.step && length <= room
            });
        let range = first..first + together.count().max(1);
        let parts = &planned.nests[range.clone()];
        let uses_matrix = parts.iter().any(|it| it.uses_matrix);
        let uses_floats = program.nests[range.clone()].iter().any(|it| it.uses_floats());
        let code = encode(parts, uses_matrix, uses_floats)
            .ok_or(Error { step: nest.step, cause: Cause::TooLarge })?;
        let step = &chain.steps[nest.step];
        kernels.push(Kernel {
            executable: step.executable.clone(),
            name: step.export.clone(),
            layer: step.layer.clone(),
            id: None,
            codegen: if uses_matrix { Codegen::Zvt } else { Codegen::Rvv },
            entry: memory.itcm.base + ENTRY_OFFSET,
            segments: vec![Segment { address: memory.itcm.base, bytes: code }],
            dtcm_used: parts.iter().map(|it| it.dtcm_bytes).max().unwrap_or(0),
            stack: memory.dtcm.end() - target.limits.partition.map_or(0, |it| it.stack_bytes)
                ..memory.dtcm.end(),
        });
        first = range.end;
    }
    let binding = |access| move |&tensor: &usize| Binding::new(chain.tensors[tensor].bytes as u32, access);
    let inputs = chain.inputs.iter().map(binding(Access::Read));
    let mut bindings: Vec<_> = inputs.chain(chain.outputs.iter().map(binding(Access::Write))).collect();
    let mut arena_bytes = planned.scratch_bytes;
    for binding in &mut bindings {
        let offset = arena_bytes.checked_next_multiple_of(16).unwrap_or(u32::MAX);
        (binding.arena_offset, arena_bytes) = (Some(offset), offset.saturating_add(binding.bytes));
    }
    Ok(Image {
        memory: memory.into(),
        board: target.board,
        commands: Command::in_order(bindings.len(), kernels.len()),
        bindings,
        constants: planned.constants,
        arena_bytes,
        kernels,
    })
}

fn encode(nests: &[PlannedNest], uses_matrix: bool, uses_floats: bool) -> Option<Vec<u8>> {
    let mut insts = vec![Inst::System(SystemOp::Ebreak), Inst::csrwi(csr::MTVEC, 0)];
    insts.extend(Inst::li(XReg::T0, csr::FLOAT_AND_VECTOR_ON | if uses_matrix { csr::MATRIX_ON } else { 0 }));
    insts.push(Inst::Csr { op: CsrOp::Set, rd: XReg::ZERO, csr: csr::MSTATUS, src: CsrSource::X(XReg::T0) });
    // Fixed point rounds halves up, and floats round to nearest even.
    insts.push(Inst::csrwi(csr::VXRM, 0));
    insts.extend(uses_floats.then_some(Inst::csrwi(csr::FRM, 0)));
    // The RTL traps on a whole-register load that comes before any configuration.
    insts.push(Inst::vsetivli(XReg::ZERO, 16, VType::new(Sew::E8, Lmul::M1)));
    insts.extend(nests.iter().flat_map(|nest| &nest.instructions));
    insts.push(Inst::MPAUSE);
    let words = insts.into_iter().map(|inst| inst.encode().ok().map(u32::to_le_bytes));
    words.collect::<Option<Vec<_>>>().map(Vec::into_flattened)
}
