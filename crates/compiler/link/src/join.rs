//! Lays the kernels of a whole module side by side in ITCM, as one program.
//!
//! Each kernel still carries only its own part, which a launch loads.

use std::collections::HashMap;

use coralnpu_image::Kernel;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the kernels take {bytes} bytes together and ITCM holds {capacity}")]
pub struct JoinError {
    pub bytes: u64,
    pub capacity: u32,
}

/// Moves each kernel, whose code runs at any address, to after the one before. Gives the bytes of the program.
pub fn join(kernels: &mut [&mut Kernel], itcm_bytes: u32) -> Result<u32, JoinError> {
    let (mut addresses, mut end) = (HashMap::new(), 0);
    for kernel in kernels {
        let Some(code) = kernel.segments.iter_mut().find(|it| it.address < itcm_bytes) else { continue };
        let address = *addresses.entry(code.bytes.clone()).or_insert(end);
        end = end.max(address + code.bytes.len() as u64);
        kernel.entry = (address as u32).wrapping_add(kernel.entry - code.address);
        code.address = address as u32;
    }
    if end > itcm_bytes.into() { Err(JoinError { bytes: end, capacity: itcm_bytes }) } else { Ok(end as u32) }
}

#[cfg(test)]
mod tests {
    use coralnpu_image::{Codegen, Segment};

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
            (kernel(Codegen::Rvv, 0, vec![1; 24]), kernel(Codegen::General, 8, vec![2; 40]));
        let all = vec![tuned.clone(), general.clone(), kernel(Codegen::Zvt, 0, vec![3; 12]), tuned, general];
        assert_eq!(entries(all.clone(), 76), Ok((vec![4, 28, 68, 4, 28], 76)));
        assert_eq!(entries(all, 72), Err(JoinError { bytes: 76, capacity: 72 }));
    }
}
