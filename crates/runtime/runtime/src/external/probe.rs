//! Code around a kernel that reports, through a block of DDR, that it ran to its end and what it cost.
//!
//! A library says only that the core stopped, which it also does on a trap.

use coralnpu_image::{Kernel, Segment};
use coralnpu_isa::{CsrOp, CsrSource, Inst, StoreOp, XReg, csr};
use coralnpu_target::Region;

/// The block holds `mcycle` and `minstret` before the kernel, the same after it, and then its own address.
pub const BLOCK_BYTES: usize = 48;
/// So that one `lui` gives its address.
pub const BLOCK_ALIGNMENT: u32 = 4096;

const AFTER: i32 = 16;
const MARK: i32 = 32;

/// The counters' halves and their offsets. The low halves are read nearest to the kernel.
const COUNTERS: [(u16, i32); 4] =
    [(csr::MCYCLE, 0), (csr::MINSTRET, 8), (csr::MCYCLEH, 4), (csr::MINSTRETH, 12)];

/// The probe's own instructions between its two readings of `mcycle`, and of `minstret`.
const OWN_CYCLES: u64 = 5;
const OWN_INSTRUCTIONS: u64 = 9;

pub struct Probe {
    pub entry: u32,
    /// To be written after the kernel's own.
    pub segments: [Segment; 2],
    block: u32,
}

/// Zero where the probe had no room to count.
pub struct Counts {
    pub cycles: u64,
    pub instructions: u64,
}

impl Probe {
    /// The fullest probe that fits in the ITCM that `kernel` leaves.
    pub fn new(kernel: &Kernel, itcm: Region, block: u32) -> Option<Self> {
        let code = || kernel.segments.iter().filter(|segment| itcm.contains(segment.address, 1));
        let start = code().map(|it| it.address + it.bytes.len() as u32).max()?.next_multiple_of(4);
        let mut words = code().flat_map(|it| (it.address..).step_by(4).zip(it.bytes.as_chunks::<4>().0));
        let is_halt = |word: &[u8; 4]| Inst::decode(u32::from_le_bytes(*word)) == Some(Inst::MPAUSE);
        let (halt, _) = words.find(|&(address, word)| address >= kernel.entry && is_halt(word))?;

        let point = Inst::Lui { rd: XReg::T0, upper: block >> 12 };
        let store = |src, offset| Inst::Store { op: StoreOp::Sw, src, base: XReg::T0, offset };
        let save = |(csr, offset)| {
            let read = Inst::Csr { op: CsrOp::Set, rd: XReg::A0, csr, src: CsrSource::X(XReg::ZERO) };
            [read, store(XReg::A0, offset)]
        };
        let jump = |from: u32, to: u32| Inst::Jal { rd: XReg::ZERO, offset: to.wrapping_sub(from) as i32 };
        [&COUNTERS[..], &[]].into_iter().find_map(|counters| {
            let mut insts = vec![point];
            insts.extend(counters.iter().flat_map(|&(csr, offset)| save((csr, AFTER + offset))));
            insts.extend([store(XReg::T0, MARK), Inst::MPAUSE]);
            let next = |insts: &[Inst]| start + 4 * insts.len() as u32;
            let entry = if counters.is_empty() { kernel.entry } else { next(&insts) };
            if !counters.is_empty() {
                insts.push(point);
                insts.extend(counters.iter().rev().copied().flat_map(save));
                insts.push(jump(next(&insts), kernel.entry));
            }
            let segments = [segment(start, &insts)?, segment(halt, &[jump(halt, start)])?];
            (next(&insts) <= itcm.end()).then_some(Self { entry, segments, block })
        })
    }

    /// Reads a block that started as zeros. Gives none if the kernel did not reach its end.
    pub fn read(&self, block: &[u8; BLOCK_BYTES]) -> Option<Counts> {
        let at = |offset: i32| u64::from_le_bytes(block.as_chunks().0[offset as usize / 8]);
        let spent = |offset: i32, own: u64| at(AFTER + offset).saturating_sub(at(offset)).saturating_sub(own);
        let counts = Counts { cycles: spent(0, OWN_CYCLES), instructions: spent(8, OWN_INSTRUCTIONS) };
        (at(MARK) == u64::from(self.block)).then_some(counts)
    }
}

fn segment(address: u32, insts: &[Inst]) -> Option<Segment> {
    let words: Option<Vec<_>> = insts.iter().map(|inst| inst.encode().ok().map(u32::to_le_bytes)).collect();
    Some(Segment { address, bytes: words?.into_flattened() })
}

#[cfg(test)]
mod tests {
    use coralnpu_isa::SystemOp;
    use coralnpu_sim::{External, Machine, Run};
    use coralnpu_target::{DDR, MemoryMap};

    use super::*;
    use crate::test_support::kernel;

    const NOP: Inst = Inst::addi(XReg::ZERO, XReg::ZERO, 0);

    /// Runs `nops` instructions and then `last`, and gives the probe's count of instructions.
    fn probed(nops: usize, last: &[Inst]) -> Result<Option<u64>, &'static str> {
        let kernel = kernel([&vec![NOP; nops], last].concat());
        let probe = Probe::new(&kernel, MemoryMap::DEFAULT.itcm, DDR.base).ok_or("no room")?;
        let mut machine = Machine::new(MemoryMap::DEFAULT, Default::default());
        for segment in kernel.segments.iter().chain(&probe.segments) {
            machine.write_tcm(segment.address, &segment.bytes).unwrap();
        }
        let (mut block, mut external) = ([0; BLOCK_BYTES], External::new());
        external.map_writable(DDR.base, &mut block).unwrap();
        _ = machine.run(&Run { entry: probe.entry, stack: None, instruction_limit: 9999 }, &mut external);
        drop(external);
        Ok(probe.read(&block).map(|counts| counts.instructions))
    }

    #[test]
    fn the_probe_counts_the_kernel_alone_and_sees_a_trap() {
        assert_eq!(probed(7, &[Inst::MPAUSE]), Ok(Some(7)));
        assert_eq!(probed(7, &[Inst::System(SystemOp::Ebreak), Inst::MPAUSE]), Ok(None));
    }

    #[test]
    fn the_probe_shrinks_as_itcm_fills() {
        assert_eq!(probed(2047 - 21, &[Inst::MPAUSE]), Ok(Some(2026)));
        assert_eq!(probed(2047 - 20, &[Inst::MPAUSE]), Ok(Some(0)));
        assert_eq!(probed(2047 - 3, &[Inst::MPAUSE]), Ok(Some(0)));
        assert_eq!(probed(2047 - 2, &[Inst::MPAUSE]), Err("no room"));
    }
}
