//! Lays the kernels of a whole module side by side in ITCM, as one program.
//!
//! ```text
//! trap handler | general kernels | tuned kernels
//! ```
//!
//! Each kernel still carries only its own part, which a launch loads.

use std::collections::HashMap;

use coralnpu_image::{Codegen, Kernel, Segment};
use coralnpu_isa::{Inst, SystemOp};

use crate::encode;

/// Where the first general kernel is linked. Tuned code traps to address 0.
pub const FIRST_ADDRESS: u32 = 4;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JoinError {
    #[error("the kernels take {bytes} bytes together and ITCM holds {capacity}")]
    Itcm { bytes: u64, capacity: u32 },
    #[error("the general kernels were not linked one after another")]
    Overlap,
}

/// Moves the tuned kernels, whose code has no absolute address but the handler's, to after the general ones.
/// Those must have been linked one after another from [`FIRST_ADDRESS`]. Gives the bytes of the program.
pub fn join(kernels: &mut [&mut Kernel], itcm_bytes: u32) -> Result<u32, JoinError> {
    let (general, tuned): (Vec<_>, Vec<_>) =
        kernels.iter_mut().partition(|it| it.codegen == Codegen::General);
    let mut placed: Vec<&Segment> =
        general.iter().flat_map(|it| &it.segments).filter(|it| it.address < itcm_bytes).collect();
    placed.sort_by_key(|it| (it.address, &it.bytes));
    placed.dedup();
    let mut end = u64::from(FIRST_ADDRESS);
    let mut is_contiguous = true;
    for segment in placed {
        is_contiguous &= u64::from(segment.address) == end;
        end += segment.bytes.len() as u64;
    }

    let handler = Segment { address: 0, bytes: encode(&[Inst::System(SystemOp::Ebreak)]) };
    let mut addresses = HashMap::new();
    for kernel in tuned {
        let Some(code) = kernel.segments.iter_mut().find(|it| it.address < itcm_bytes) else { continue };
        code.bytes.drain(..(kernel.entry - code.address) as usize);
        let address = *addresses.entry(code.bytes.clone()).or_insert(end);
        end = end.max(address + code.bytes.len() as u64);
        (code.address, kernel.entry) = (address as u32, address as u32);
        kernel.segments.insert(0, handler.clone());
    }
    match end {
        bytes if bytes > itcm_bytes.into() => Err(JoinError::Itcm { bytes, capacity: itcm_bytes }),
        _ if !is_contiguous => Err(JoinError::Overlap),
        bytes => Ok(bytes as u32),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernel(codegen: Codegen, address: u32, bytes: Vec<u8>) -> Kernel {
        Kernel {
            executable: String::new(),
            name: String::new(),
            layer: String::new(),
            id: None,
            codegen,
            entry: address + 4,
            segments: vec![Segment { address, bytes }],
            dtcm_used: 0,
            stack: 0..0,
        }
    }

    fn entries(mut kernels: Vec<Kernel>, itcm_bytes: u32) -> Result<(Vec<u32>, u32), JoinError> {
        let bytes = join(&mut kernels.iter_mut().collect::<Vec<_>>(), itcm_bytes)?;
        Ok((kernels.iter().map(|it| it.entry).collect(), bytes))
    }

    #[test]
    fn equal_kernels_share_their_place_and_the_last_byte_fits() {
        let (tuned, general) =
            (kernel(Codegen::Rvv, 0, vec![1; 24]), kernel(Codegen::General, 4, vec![2; 40]));
        let all = vec![tuned.clone(), general.clone(), kernel(Codegen::Zvt, 0, vec![3; 12]), tuned, general];
        assert_eq!(entries(all.clone(), 72), Ok((vec![44, 8, 64, 44, 8], 72)));
        assert_eq!(entries(all, 68), Err(JoinError::Itcm { bytes: 72, capacity: 68 }));
    }

    #[test]
    fn general_kernels_cannot_be_moved() {
        assert_eq!(entries(vec![kernel(Codegen::General, 0, vec![2; 40])], 8192), Err(JoinError::Overlap));
    }
}
