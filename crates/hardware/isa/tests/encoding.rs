//! The table against LLVM's assembler and the hardware's own Zvt tests, and the codec against itself.

use std::collections::HashSet;

use coralnpu_isa::*;

/// Words from the hardware's tests of the matrix unit; the tile load and store follow its table.
const ZVT_WORDS: &str = "\
84937057 msetmtype t1, s1
880575d7 msettn a1, a0
881776d7 msettm a3, a4
882877d7 msettk a5, a6
43e06057 vtzero mt0
43c06057 vtdiscard
43f56257 vtmv.v.t v4, a0
5e456057 vtmv.t.v a0, v4
f2880077 vtmmu.tvv mt0, v8, v16
f28800f7 vtmms.tvv mt0, v8, v16
f2881077 vtfmm.tvv mt0, v8, v16
f28810f7 vtfmm.alt.tvv mt0, v8, v16
52b57007 vtle32 a1, (a0)
52b57027 vtse32 a1, (a0)
08000073 mpause";

#[test]
fn recorded_words_decode_print_and_encode() {
    let lines = include_str!("llvm_words.txt").lines().chain(ZVT_WORDS.lines());
    let mut vector_ops = HashSet::new();
    for line in lines.filter(|line| !line.starts_with('#')) {
        let (word, text) = line.split_once(' ').unwrap();
        let word = u32::from_str_radix(word, 16).unwrap();
        let inst = Inst::decode(word).unwrap_or_else(|| panic!("{line}"));
        assert_eq!(inst.to_string(), text);
        assert_eq!(inst.encode(), Ok(word), "{line}");
        if let Inst::Vector(inst) = inst {
            vector_ops.insert(inst.op);
        }
    }
    assert_eq!(vector_ops.len(), VOp::ALL.len());
}

#[test]
fn random_words_survive_a_round_trip() {
    let mut decoded = 0;
    for word in (0..400_000u32).map(|n| n.wrapping_mul(0x9e37_79b9).rotate_left(13) | 3) {
        // A fence ignores its reserved fields.
        if let Some(inst) = Inst::decode(word).filter(|inst| !matches!(inst, Inst::Fence { .. })) {
            assert_eq!(inst.encode(), Ok(word), "{inst}");
            decoded += 1;
        }
    }
    assert!(decoded > 50_000);
}

#[test]
fn operands_that_do_not_fit_are_refused() {
    let (v, x) = (VReg::new(8), XReg::A0);
    for inst in [
        Inst::addi(x, x, 2048),
        Inst::AluImm { op: AluOp::Sll, rd: x, rs1: x, imm: 32 },
        Inst::AluImm { op: AluOp::Mul, rd: x, rs1: x, imm: 3 },
        Inst::Branch { condition: Condition::Eq, rs1: x, rs2: x, offset: 4096 },
        Inst::vector(VOp::Add, v, v, 16),
        Inst::vector(VOp::Sll, v, v, -1),
        Inst::vector(VOp::Sub, v, v, 1),
        Inst::vector(VOp::Fadd, v, v, x),
        Inst::vsetivli(x, 32, VType::new(Sew::E8, Lmul::M2)),
        Inst::load_whole(3, v, x),
    ] {
        assert_eq!(inst.encode(), Err(EncodeError(inst)));
    }
}

#[test]
fn li_builds_every_value() {
    for value in [0, -1, 2047, 2048, -2049, 4096, i32::MAX, i32::MIN, 0x7fff_f800] {
        let built = Inst::li(XReg::A0, value).fold(0i32, |sum, inst| match inst {
            Inst::Lui { upper, .. } if inst.encode().is_ok() => (upper << 12) as i32,
            Inst::AluImm { imm, .. } if inst.encode().is_ok() => sum.wrapping_add(imm),
            _ => panic!("{inst}"),
        });
        assert_eq!(built, value);
    }
}

#[test]
fn register_sets_follow_vtype() {
    let vtype = VType::new(Sew::E16, Lmul::M2);
    let wmacc = |vd, vs2| Inst::vector(VOp::Wmacc, VReg::new(vd), VReg::new(vs2), XReg::A0).registers(vtype);
    let Registers { reads, writes } = wmacc(8, 2).unwrap();
    assert_eq!((reads.v, reads.x, writes.v), (0xf0c, 1 << 10, 0xf00));
    assert_eq!(wmacc(6, 2), Err(GroupError::Misaligned(VReg::new(6))));
    assert_eq!(wmacc(8, 8), Err(GroupError::Overlap));
}

#[test]
fn listings_show_targets_and_data() {
    let bytes = [0xe3, 0x1e, 0x05, 0xfe, 0, 0, 0, 0, 7];
    let expected = "     104:  fe051ee3  bne a0, zero, -4  # 0x100\n     \
        108:  00000000  .word 0x00000000\n     10c:  07        .byte 0x07\n";
    assert_eq!(disassemble(&bytes, 0x104), expected);
}
