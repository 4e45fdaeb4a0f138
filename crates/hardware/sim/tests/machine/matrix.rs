//! Zvt, against the hardware's published test vectors and a plain matrix product.

use coralnpu_isa::*;
use coralnpu_sim::Cause;

use crate::*;

const A0: XReg = XReg::A0;
const A1: XReg = XReg::A1;
const TILE: Tile = Tile::new(4);
const TILE_SELECTOR: u32 = 4 << 27;
const COLUMN: u32 = 1 << 24;
/// Where the tile is loaded from and stored to, row after row.
const ACCUMULATOR: u32 = DTCM + 0x400;

fn mtype(widen: u32, tm: u32, tk: u32) -> u32 {
    tm << 10 | tk << 5 | widen
}

impl Program {
    fn matrix(&mut self, inst: MatrixInst) -> &mut Self {
        self.then([Inst::Matrix(inst)])
    }

    fn configure(&mut self, mtype: u32, vtype: u32, tn: u32) -> &mut Self {
        self.set(A0, mtype).set(A1, vtype).matrix(MatrixInst::SetType { mtype: A0, vtype: A1 });
        self.set(A0, tn).matrix(MatrixInst::SetSize { dim: TileDim::N, rd: XReg::ZERO, rs1: A0 })
    }

    /// Does `access`, whose slice is in a0 and whose address is in a1, to all the rows or columns of the tile.
    fn each_slice(&mut self, pattern: u32, access: &[Inst]) -> &mut Self {
        self.configure(mtype(1, 16, 1), 0xd2, 16);
        for index in 0..16 {
            self.set(A0, TILE_SELECTOR | pattern | index)
                .set(A1, ACCUMULATOR + 64 * index)
                .then(access.iter().copied());
        }
        self
    }
}

const LOAD: Inst = Inst::Matrix(MatrixInst::Load { width: Sew::E32, slice: A0, base: A1 });
const STORE: Inst = Inst::Matrix(MatrixInst::Store { width: Sew::E32, slice: A0, base: A1 });

/// One multiply, whose operands are the images of v8..v15 and v16..v23. Returns the tile and `fflags`.
fn multiply(
    op: MatMulOp,
    [mtype, vtype, tn]: [u32; 3],
    frm: Rounding,
    operands: [&[u8]; 2],
    c: &[u32],
) -> (Vec<u32>, u32) {
    let [a, b] = [8, 16].map(VReg::new);
    let mut program = program();
    program.with(ACCUMULATOR, c.iter().flat_map(|word| word.to_le_bytes())).each_slice(0, &[LOAD]);
    for (first, address, bytes) in [(a, DTCM, operands[0]), (b, DTCM + 128, operands[1])] {
        program.with(address, bytes.iter().copied()).set(A0, address).then([Inst::load_whole(8, first, A0)]);
    }
    program.then([Inst::csrwi(csr::FRM, frm as u8)]).configure(mtype, vtype, tn);
    let finished = program
        .matrix(MatrixInst::Multiply { op, tile: TILE, a, b })
        .each_slice(0, &[STORE])
        .report_csr(csr::FFLAGS)
        .run();
    finished.result.unwrap();
    (words_at(&finished.machine, ACCUMULATOR, c.len() as u32), finished.reports[0])
}

#[test]
fn configuration_clamps_as_the_hardware_does() {
    let inputs = [6, 9, 10, 14, 16].map(XReg::new);
    for (values, expected) in [
        ([0x4083, 0x00, 16, 16, 7], [16, 16, 4, 0x4083]),
        ([0x0421, 0x00, 16, 5, 2], [16, 5, 2, 0x1441]),
        ([0x0c42, 0x08, 100, 0x3fff, 10], [16, 16, 2, 0x4042]),
        ([0x2021, 0x10, 8, 8, 1], [8, 8, 1, 0x2021]),
    ] {
        let mut program = program();
        program.then(inputs.into_iter().zip(values).flat_map(|(register, value)| Inst::li(register, value)));
        program.then(
            [0x8493_7057, 0x8805_75d7, 0x8817_76d7, 0x8828_77d7].map(|word| Inst::decode(word).unwrap()),
        );
        program.report(A1).report(XReg::A3).report(XReg::A5).report_csr(csr::MTYPE);
        assert_eq!(program.reported(), expected);
    }
}

#[test]
fn vsetvli_clears_the_configuration() {
    let mut program = program();
    program.matrix(MatrixInst::SetTypeImm { widen: 2, sew: 1, altfmt: true });
    program.report_csr(csr::MTYPE).report_csr(csr::VTYPE).report_csr(csr::VL);
    program
        .then([Inst::vsetivli(XReg::ZERO, 4, VType::new(Sew::E16, Lmul::M2))])
        .report_csr(csr::MTYPE)
        .report_csr(csr::VTYPE);
    assert_eq!(program.reported(), [2, 0x1c9, 0, 0, 0xc9]);
    assert!(matches!(program.matrix(MatrixInst::Zero(TILE)).fault().cause, Cause::IllegalState(_)));
}

#[test]
fn each_operand_has_its_own_signedness() {
    let product = |op, vtype| {
        multiply(op, [mtype(3, 1, 1), vtype, 1], Rounding::NearestEven, [&[0xff], &[0xfe]], &[0]).0[0] as i32
    };
    assert_eq!([0xc0, 0x1c0].map(|vtype| product(MatMulOp::Unsigned, vtype)), [64770, -510]);
    assert_eq!([0xc0, 0x1c0].map(|vtype| product(MatMulOp::Signed, vtype)), [-254, 2]);
}

#[test]
fn integer_multiplies_are_matrix_products_on_ragged_tiles() {
    let noise = |seed: usize, count| {
        (0..count).map(move |at: usize| ((seed + at) as u32).pow(2).wrapping_mul(0x9e37_79b9))
    };
    for seed in 0..64 {
        let (width, widen, vtype) = [(1, 3, 0x1c0), (2, 2, 0x1c9)][seed % 2];
        let (tm, tn, tk) = (16 - seed * 7 % 17, 16 - seed * 5 % 17, seed / 2 % (4 / width + 1));
        let [a, b] = [seed, 999 + seed]
            .map(|seed| noise(seed, 128).map(|word| (word >> 24) as u8).collect::<Vec<_>>());
        let element = |bytes: &[u8], k: usize, index: usize| match bytes[32 * width * k + width * index..] {
            [low, high, ..] if width == 2 => i32::from(i16::from_le_bytes([low, high])),
            [byte, ..] => i32::from(byte as i8),
            [] => unreachable!(),
        };
        let c: Vec<u32> = noise(seed, 256).collect();
        let mut expected = c.clone();
        for (m, n, k) in (0..tm).flat_map(|m| (0..tn).flat_map(move |n| (0..tk).map(move |k| (m, n, k)))) {
            expected[16 * m + n] =
                expected[16 * m + n].wrapping_add_signed(element(&a, k, m) * element(&b, k, n));
        }
        let config = [mtype(widen, tm as u32, tk as u32), vtype, tn as u32];
        assert_eq!(
            multiply(MatMulOp::Signed, config, Rounding::NearestEven, [&a, &b], &c).0,
            expected,
            "seed {seed}"
        );
    }
}

#[test]
fn bf16_rounds_to_odd_whatever_frm_says() {
    for (c, a, b, frm, expected, flags) in [
        (0x92ca_f64a, 0xd304u16, 0xc45eu16, Rounding::Up, 0x57e4_efff, 0),
        (0x1471_b870, 0x53be, 0xe719, Rounding::Down, 0xfb63_1bff, 0),
        (0x3f80_0000, 0x7f80, 0x3f80, Rounding::NearestEven, 0x7f80_0000, 0),
        // A product of 2^128 is infinite, but a total that overflows is the largest finite value.
        (0x0000_0000, 0x7f00, 0x4000, Rounding::NearestEven, 0x7f80_0000, 4),
        (0x7f00_0000, 0x7f00, 0x3f80, Rounding::NearestEven, 0x7f7f_ffff, 4),
        (0x0000_0000, 0x7f80, 0x0000, Rounding::NearestEven, 0x7fc0_0000, 16),
    ] {
        let result = multiply(
            MatMulOp::Bf16,
            [mtype(2, 1, 1), 0x1c9, 1],
            frm,
            [&a.to_le_bytes(), &b.to_le_bytes()],
            &[c],
        );
        assert_eq!(result, (vec![expected], flags), "{c:#x} + {a:#x} * {b:#x}");
    }
}

#[test]
fn f32_is_not_fused() {
    let (a, c) = (1.0 + f32::EPSILON, -1.0 - 2.0 * f32::EPSILON);
    assert_ne!(a * a + c, a.mul_add(a, c));
    let result = multiply(
        MatMulOp::F32,
        [mtype(1, 1, 1), 0xd2, 1],
        Rounding::NearestEven,
        [&a.to_le_bytes(); 2],
        &[c.to_bits()],
    );
    assert_eq!(result, (vec![(a * a + c).to_bits()], 0));
}

#[test]
fn writing_rows_and_reading_columns_transposes() {
    let v8 = VReg::new(8);
    let mut program = program();
    program.with(ACCUMULATOR, (0..256u32).flat_map(u32::to_le_bytes));
    program.each_slice(
        0,
        &[Inst::vle(Sew::E32, v8, A1), Inst::Matrix(MatrixInst::WriteSlice { slice: A0, vs2: v8 })],
    );
    program.configure(mtype(3, 2, 4), 0xc0, 3).matrix(MatrixInst::Zero(TILE));
    program.each_slice(
        COLUMN,
        &[Inst::Matrix(MatrixInst::ReadSlice { vd: v8, slice: A0 }), Inst::vse(Sew::E32, v8, A1)],
    );
    let expected =
        (0..256).map(|at| (at % 16, at / 16)).map(|(m, n)| if m < 2 && n < 3 { 0 } else { 16 * m + n });
    assert_eq!(words_at(&program.run().machine, ACCUMULATOR, 256), expected.collect::<Vec<_>>());
}

#[test]
fn misuse_is_a_fault() {
    let multiply = |op, tile, a| {
        Inst::Matrix(MatrixInst::Multiply { op, tile: Tile::new(tile), a: VReg::new(a), b: VReg::new(16) })
    };
    let read_bytes = Inst::Matrix(MatrixInst::ReadSlice { vd: VReg::new(8), slice: A0 });
    let good = multiply(MatMulOp::Signed, 4, 9);
    let write_status =
        Inst::Csr { op: CsrOp::Write, rd: XReg::ZERO, csr: csr::MSTATUS, src: CsrSource::X(A0) };
    for (code, selector, reason) in [
        (&[multiply(MatMulOp::Signed, 2, 8)][..], 0, "the tile is misaligned"),
        (&[multiply(MatMulOp::Signed, 4, 10)], 0, "the register group at v10 is misaligned"),
        (&[multiply(MatMulOp::F32, 4, 8)], 0, "no such multiply"),
        (&[good, read_bytes], TILE_SELECTOR, "another element width"),
        (&[read_bytes], 16, "no row or column"),
        (&[write_status, good], 0x600, "mstatus.MS is off"),
    ] {
        let fault =
            program().configure(0x4083, 0xc0, 16).set(A0, selector).then(code.iter().copied()).fault();
        assert!(fault.to_string().contains(reason), "{fault}");
    }
}
