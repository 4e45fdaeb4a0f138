//! Removes from compiled code the instructions that the core's RTL gets wrong.
//!
//! `vmv.x.s` zero-extends at 8 and 16 bits, which is repaired. Conversions between 16-bit integers and f32, and indexed
//! accesses of segments or of very few elements, have no short replacement: the caller compiles again without vectors.

use coralnpu_isa::{
    Addressing, AluOp, CsrOp, CsrSource, Inst, Lmul, Sew, SystemOp, VOp, VReg, VType, VectorToXOp, XReg, csr,
};

use crate::Error;

const FAULTY_CONVERSIONS: [VOp; 6] =
    [VOp::FwcvtFX, VOp::FwcvtFXu, VOp::FncvtXF, VOp::FncvtXuF, VOp::FncvtRtzXF, VOp::FncvtRtzXuF];

/// An indexed access of at most this many 16-bit or 32-bit elements touches no memory.
const SHORT_LENGTH: u8 = 2;

/// The reach of a jump, in instructions.
const JUMP_REACH: usize = 1 << 18;

/// Replaces each faulty instruction with a jump to a repair at the end, so that no address changes.
pub fn repair(code: &mut Vec<Inst>) -> Result<(), Error> {
    let may_fill_group =
        code.iter().filter_map(|&inst| configuration(inst)).any(|vtype| vtype.vlmax() == 128);
    let short = short_lengths(code);
    for (index, sew) in element_widths(code).into_iter().enumerate() {
        match code[index] {
            inst @ Inst::Vector(vector) if FAULTY_CONVERSIONS.contains(&vector.op) => {
                return Err(Error::Erratum(inst));
            }
            inst @ (Inst::VectorLoad(access) | Inst::VectorStore(access)) => {
                let faulty = match access.addressing {
                    Addressing::Indexed { .. } => access.fields > 1 || short[index] && sew != Some(Sew::E8),
                    Addressing::FaultFirst => access.fields > 1,
                    _ => false,
                };
                if faulty {
                    return Err(Error::Erratum(inst));
                }
            }
            inst @ Inst::VectorToX { op: VectorToXOp::Move, rd, vs2, .. } if sew != Some(Sew::E32) => {
                let repair = move_through_32_bits(rd, vs2, sew.ok_or(Error::Erratum(inst))?, may_fill_group);
                if code.len() + repair.len() >= JUMP_REACH {
                    return Err(Error::Erratum(inst));
                }
                code[index] = jump(index, code.len());
                code.extend(repair);
                code.push(jump(code.len(), index + 1));
            }
            _ => {}
        }
    }
    Ok(())
}

fn jump(from: usize, to: usize) -> Inst {
    Inst::Jal { rd: XReg::ZERO, offset: 4 * (to as i32 - from as i32) }
}

/// Does what `vmv.x.s` should do at `sew`. Compiled code never uses `gp` or `tp`.
fn move_through_32_bits(rd: XReg, vs2: VReg, sew: Sew, may_fill_group: bool) -> Vec<Inst> {
    let read = |rd, csr| Inst::Csr { op: CsrOp::Set, rd, csr, src: CsrSource::X(XReg::ZERO) };
    let shift = |op| Inst::AluImm { op, rd, rs1: rd, imm: 32 - sew.bits() as i32 };
    let mut repair = vec![read(XReg::GP, csr::VL)];
    if may_fill_group {
        // The core reads a `vl` of 128 as 0. That becomes -1, which asks for the most again.
        repair.push(Inst::AluImm { op: AluOp::Sltu, rd: XReg::TP, rs1: XReg::GP, imm: 1 });
        repair.push(Inst::Alu { op: AluOp::Sub, rd: XReg::GP, rs1: XReg::GP, rs2: XReg::TP });
    }
    repair.extend([
        read(XReg::TP, csr::VTYPE),
        Inst::vsetivli(XReg::ZERO, 1, VType::new(Sew::E32, Lmul::M1)),
        Inst::VectorToX { op: VectorToXOp::Move, rd, vs2, masked: false },
        Inst::Vsetvl { rd: XReg::ZERO, avl: XReg::GP, vtype: XReg::TP },
        shift(AluOp::Sll),
        shift(AluOp::Sra),
    ]);
    repair
}

fn configuration(inst: Inst) -> Option<VType> {
    match inst {
        Inst::Vsetvli { vtype, .. } | Inst::Vsetivli { vtype, .. } => VType::from_bits(vtype),
        _ => None,
    }
}

/// The element width that some path brings to each instruction.
///
/// Where an instruction depends on the width, the compiler has made all paths agree.
fn element_widths(code: &[Inst]) -> Vec<Option<Sew>> {
    spread(code, |inst| Some(configuration(inst)?.sew), sets_configuration)
}

/// Whether any path brings a `vl` of at most [`SHORT_LENGTH`] to each instruction.
fn short_lengths(code: &[Inst]) -> Vec<bool> {
    let keeps_length = |inst| matches!(inst, Inst::Vsetvli { rd: XReg::ZERO, avl: XReg::ZERO, .. });
    let sets_short = |inst| matches!(inst, Inst::Vsetivli { avl: ..=SHORT_LENGTH, .. }).then_some(());
    let reached = spread(code, sets_short, |inst| sets_configuration(inst) && !keeps_length(inst));
    reached.iter().map(Option::is_some).collect()
}

fn sets_configuration(inst: Inst) -> bool {
    matches!(inst, Inst::Vsetvli { .. } | Inst::Vsetivli { .. } | Inst::Vsetvl { .. })
}

/// Carries the facts that instructions establish along every path, until one `ends` them or a call is made.
fn spread<Fact: Copy>(
    code: &[Inst],
    fact: impl Fn(Inst) -> Option<Fact>,
    ends: impl Fn(Inst) -> bool,
) -> Vec<Option<Fact>> {
    let mut facts = vec![None; code.len()];
    let mut pending: Vec<_> =
        (0..code.len()).filter_map(|index| Some((index + 1, fact(code[index])?))).collect();
    while let Some((index, fact)) = pending.pop() {
        let Some(slot @ None) = facts.get_mut(index) else { continue };
        *slot = Some(fact);
        let target = |offset: i32| (index.wrapping_add_signed(offset as isize / 4), fact);
        match code[index] {
            Inst::Jal { rd: XReg::ZERO, offset } => pending.push(target(offset)),
            Inst::Branch { offset, .. } => pending.extend([target(offset), target(4)]),
            Inst::Jal { .. } | Inst::Jalr { .. } | Inst::System(SystemOp::Ebreak) => {}
            inst if ends(inst) => {}
            _ => pending.push(target(4)),
        }
    }
    facts
}

#[cfg(test)]
mod tests {
    use coralnpu_isa::VectorAccess;

    use super::*;

    const EXTRACT: Inst =
        Inst::VectorToX { op: VectorToXOp::Move, rd: XReg::A0, vs2: VReg::new(8), masked: false };

    fn configure(sew: Sew) -> Inst {
        Inst::vsetivli(XReg::ZERO, 4, VType::new(sew, Lmul::M1))
    }

    #[test]
    fn only_narrow_moves_are_repaired() {
        let mut code = vec![configure(Sew::E32), EXTRACT, configure(Sew::E8), EXTRACT, Inst::MPAUSE];
        repair(&mut code).unwrap();
        let listing: Vec<_> = code.iter().map(Inst::to_string).collect();
        assert_eq!((code[1], code[3], code[12]), (EXTRACT, jump(3, 5), jump(12, 4)), "{listing:?}");
        assert_eq!(listing[10..12], ["slli a0, a0, 24", "srai a0, a0, 24"]);
    }

    #[test]
    fn the_width_follows_jumps() {
        let mut code =
            vec![configure(Sew::E16), jump(1, 4), configure(Sew::E32), jump(3, 5), EXTRACT, Inst::MPAUSE];
        repair(&mut code).unwrap();
        assert_eq!(code[4], jump(4, 6));
        assert_eq!(code[11].to_string(), "slli a0, a0, 16");
    }

    #[test]
    fn a_full_group_of_bytes_survives_the_repair() {
        let mut code = vec![Inst::vsetvli(XReg::T0, XReg::ZERO, VType::new(Sew::E8, Lmul::M8)), EXTRACT];
        repair(&mut code).unwrap();
        assert_eq!(code[4].to_string(), "sub gp, gp, tp");
    }

    #[test]
    fn only_short_gathers_of_wide_elements_are_refused() {
        let indexed = Addressing::Indexed { offsets: VReg::new(4), ordered: false };
        let gather = Inst::VectorLoad(VectorAccess::new(indexed, Sew::E32, VReg::new(8), XReg::A0));
        let short = Inst::vsetivli(XReg::ZERO, 2, VType::new(Sew::E8, Lmul::Mf4));
        let widen = Inst::vsetvli(XReg::ZERO, XReg::ZERO, VType::new(Sew::E32, Lmul::M1));
        assert_eq!(repair(&mut vec![short, gather, configure(Sew::E32), gather]), Ok(()));
        assert_eq!(repair(&mut vec![short, widen, gather]), Err(Error::Erratum(gather)));
    }

    #[test]
    fn what_cannot_be_repaired_is_refused() {
        assert_eq!(repair(&mut vec![EXTRACT]), Err(Error::Erratum(EXTRACT)));
        let indexed = Addressing::Indexed { offsets: VReg::new(4), ordered: false };
        let access = VectorAccess::new(indexed, Sew::E32, VReg::new(8), XReg::A0);
        let segments = Inst::VectorLoad(VectorAccess { fields: 2, ..access });
        assert_eq!(repair(&mut vec![Inst::VectorLoad(access), segments]), Err(Error::Erratum(segments)));
        for op in FAULTY_CONVERSIONS {
            let convert = Inst::vector_unary(op, VReg::new(8), VReg::new(4));
            assert_eq!(repair(&mut vec![configure(Sew::E16), convert]), Err(Error::Erratum(convert)));
        }
    }
}
