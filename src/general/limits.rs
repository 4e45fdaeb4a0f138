//! Holds general kernels to the user's limits. LLVM cannot be told of most, so a kernel that passes one is
//! compiled again with smaller tiles.

use coralnpu_image::Codegen;
use coralnpu_link::Program;
use coralnpu_mlir::IreeError;
use coralnpu_target::Target;

use super::Failure;

/// What a partitioned stack keeps for saved registers and spills.
const FRAME_BYTES: u32 = 1 << 10;

/// The most that the buffers on a dispatch's stack may take.
pub fn stack_object_bytes(target: &Target) -> u32 {
    let room = target.limits.partition.map_or(target.memory.dtcm.size, |it| it.stack_bytes - FRAME_BYTES);
    room / target.limits.buffers_per_operand
}

/// IREE's own message would name a flag of its own, which has no effect here.
pub fn explain(error: IreeError, target: &Target) -> Failure {
    let is_ours =
        target.limits.partition.is_some() && error.message.contains("exceeded stack allocation limit");
    if is_ours { Failure::StackObjects } else { Failure::Iree(error) }
}

/// The program, with the stack that the user asked for.
pub fn apply(mut program: Program, target: &Target) -> Result<Program, Failure> {
    let (dtcm, limits) = (target.memory.dtcm, target.limits);
    if let Some(limit) = limits.partition.map(|it| it.stack_bytes) {
        let (bytes, with_data) = (program.stack.len() as u32, program.dtcm_used + limit);
        if bytes > limit {
            return Err(Failure::Stack { bytes, limit });
        }
        if with_data > dtcm.size {
            return Err(coralnpu_link::Error::Dtcm { bytes: with_data.into(), capacity: dtcm.size }.into());
        }
        program.stack = dtcm.end() - limit..dtcm.end();
    }
    if limits.vector_registers < Target::default().limits.vector_registers {
        let Program { segments, entry, .. } = &program;
        let function = coralnpu_inspect::code::dispatch_function(
            segments,
            *entry,
            Codegen::General,
            target.features.vlen,
        );
        let used = function.map_or(0, |function| function.whole.vector_registers());
        if used > limits.vector_registers {
            return Err(Failure::VectorRegisters { used, limit: limits.vector_registers });
        }
    }
    Ok(program)
}
