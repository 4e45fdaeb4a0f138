//! Shapes of code that LLVM's sample lacks.

use coralnpu_inspect::code::{Code, Function};
use coralnpu_isa::*;

fn analyse(code: &[Inst]) -> Function {
    let bytes: Vec<u8> = code.iter().flat_map(|inst| inst.encode().unwrap().to_le_bytes()).collect();
    Code::new(&bytes, 0, 128).function(0).unwrap()
}

fn names(code: &[Inst]) -> Vec<String> {
    analyse(code).whole.groups().map(|group| group.to_string()).collect()
}

fn branch(instructions: i32) -> Inst {
    Inst::Branch { condition: Condition::Ne, rs1: XReg::A0, rs2: XReg::ZERO, offset: 4 * instructions }
}

fn configure(sew: Sew, lmul: Lmul) -> Inst {
    Inst::vsetivli(XReg::ZERO, 4, VType::new(sew, lmul))
}

#[test]
fn widening_masks_and_segments_name_their_own_groups() {
    let widen = Inst::vector(VOp::Wmacc, VReg::new(8), VReg::new(4), XReg::A0).masked();
    let access = VectorAccess::new(Addressing::Unit, Sew::E16, VReg::new(18), XReg::A0);
    let segments = Inst::VectorLoad(VectorAccess { fields: 3, ..access });
    let code = [configure(Sew::E16, Lmul::M2), widen, segments];
    assert_eq!(names(&code), ["V0", "V4M2", "V8M4", "V18M2", "V20M2", "V22M2"]);
}

#[test]
fn the_matrix_unit_is_configured_from_a_register_and_reads_spaced_rows() {
    let mut code = Vec::from_iter(Inst::li(XReg::A1, 1 << 8 | VType::new(Sew::E16, Lmul::M2).bits() as i32));
    code.push(Inst::Matrix(MatrixInst::SetType { mtype: XReg::A0, vtype: XReg::A1 }));
    let (a, b) = (VReg::new(8), VReg::new(10));
    code.push(Inst::Matrix(MatrixInst::Multiply { op: MatMulOp::ALL[0], tile: Tile::new(0), a, b }));
    assert_eq!(names(&code), ["V8M2", "V10M2", "V12M2", "V14M2"]);
}

#[test]
fn a_whole_register_that_goes_elsewhere_than_the_stack_is_no_spill() {
    let (first, second) = (VReg::new(4), VReg::new(8));
    let code = [
        Inst::load_whole(4, first, XReg::A0),
        Inst::store_whole(4, first, XReg::A1),
        Inst::store_whole(4, first, XReg::SP),
        configure(Sew::E32, Lmul::M4),
        Inst::vmv(second, first),
        Inst::vmv(second, XReg::A0),
    ];
    let usage = analyse(&code).whole;
    assert_eq!((usage.vector_spills, usage.vector_reloads, usage.vector_copies), (1, 0, 1));
}

/// Whether a path from `from` arrives at `to` without passing `avoided` first.
fn reaches(successors: &[Vec<usize>], from: usize, to: usize, avoided: Option<usize>) -> bool {
    let (mut seen, mut pending) = (vec![false; successors.len()], vec![from]);
    while let Some(index) = pending.pop() {
        if Some(index) != avoided && !std::mem::replace(&mut seen[index], true) {
            pending.extend(&successors[index]);
        }
    }
    seen[to]
}

#[test]
fn the_loops_of_random_branches_are_those_of_the_definition() {
    const LENGTH: usize = 12;
    let mut rng = fastrand::Rng::with_seed(7);
    let mut below = |bound: usize| rng.usize(..bound);
    let mut nested = 0;
    for _ in 0..2000 {
        let mut step = |index: usize| {
            let target = below(LENGTH);
            let distance = target as i32 - index as i32;
            match below(8) {
                _ if index + 1 == LENGTH => (Inst::MPAUSE, vec![]),
                0 => (Inst::Jal { rd: XReg::ZERO, offset: 4 * distance }, vec![target]),
                1..4 => (branch(distance), vec![index + 1, target]),
                _ => (Inst::addi(XReg::A0, XReg::A0, -1), vec![index + 1]),
            }
        };
        let (code, successors): (Vec<_>, Vec<_>) = (0..LENGTH).map(&mut step).unzip();
        let is_live = |index: usize| reaches(&successors, 0, index, None);
        let latches = |header: usize| -> Vec<usize> {
            let closes = |&latch: &usize| {
                is_live(latch)
                    && successors[latch].contains(&header)
                    && !reaches(&successors, 0, latch, Some(header))
            };
            (0..LENGTH).filter(closes).collect()
        };
        let headers: Vec<_> = (0..LENGTH).filter(|&header| !latches(header).is_empty()).collect();
        let depth = |inner: usize| {
            let holds = |&&outer: &&usize| {
                outer == inner
                    || latches(outer).iter().any(|&latch| reaches(&successors, inner, latch, Some(outer)))
            };
            headers.iter().filter(holds).count()
        };
        let expected: Vec<_> = headers.iter().map(|&header| (4 * header as u32, depth(header))).collect();
        let found: Vec<_> = analyse(&code).loops.iter().map(|it| (it.address, it.depth)).collect();
        assert_eq!(found, expected, "{successors:?}");
        nested += found.iter().filter(|it| it.1 > 1).count();
    }
    assert!(nested > 100);
}
