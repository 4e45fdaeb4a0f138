//! Requantisation and other integer arithmetic, against Rust's 64-bit integers.

use coralnpu_graph::Binary::*;
use coralnpu_graph::Element::{I8, I16, I32, I64};
use coralnpu_graph::{Binary, Body, Cast, IntPredicate, ScalarId, ScalarOp, Unary};
use fastrand::Rng;

use crate::harness::{Build, Column, evaluate, of_bits};

const LENGTH: usize = 203;

/// `tosa.apply_scale`, as IREE spells it.
fn apply_scale(body: &mut Body, [x, multiplier, shift]: [ScalarId; 3], twice: bool) -> ScalarId {
    let (wide, multiplier, shift) = (body.to(I64, x), body.to(I64, multiplier), body.to(I64, shift));
    let (product, one) = (body.op(MulI, wide, multiplier), body.literal(I64, 1));
    let unit = body.op(ShlI, one, shift);
    let half = body.with(ShrUI, unit, 1);
    let mut sum = body.op(AddI, product, half);
    if twice {
        let (zero, limit) = (body.literal(I32, 0), body.literal(I64, 31));
        let (up, down) = (body.literal(I64, 1 << 30), body.literal(I64, -1 << 30));
        let nudge = body.choose((IntPredicate::Sge, x, zero), up, down);
        let nudged = body.op(AddI, nudge, sum);
        sum = body.choose((IntPredicate::Sgt, shift, limit), nudged, sum);
    }
    let shifted = body.op(ShrSI, sum, shift);
    body.to(I32, shifted)
}

fn scaled(x: i64, multiplier: i64, shift: i64, twice: bool) -> i32 {
    let nudge = if twice && shift > 31 { if x >= 0 { 1 << 30 } else { -1 << 30 } } else { 0 };
    ((x * multiplier + (1 << (shift - 1)) + nudge) >> shift) as i32
}

#[test]
fn requantisation_is_exact_for_any_shift_zero_point_and_clamp() {
    let mut random = Rng::with_seed(1);
    for case in 0..96 {
        let (element, twice) = ([I8, I16, I32][case % 3], case % 4 != 3);
        let (least, most) = [(32, 45), (33, 62), (24, 36), (2, 62), (31, 31), (32, 32)][random.usize(0..=5)];
        let mut column =
            |value: &dyn Fn(&mut Rng) -> i64| (0..LENGTH).map(|_| value(&mut random)).collect::<Vec<_>>();
        let xs = column(&|it| of_bits(it, element.bits()));
        let shifts = column(&|it| it.i64(least..=most));
        // A power of two makes many exact halves, which is where the roundings differ.
        let multipliers =
            column(&|it| if it.i64(0..=1) == 0 { 1 << 30 } else { it.i64(0..=i32::MAX.into()) });
        let zero_point = [-128, 127, 0, random.i64(-128..=127)][case / 4 % 4];
        let (low, high) = [
            (-128, 127),
            (zero_point, 127),
            (zero_point - 1, 130),
            (-32768, 32767),
            (-1 << 31, (1 << 31) - 1),
        ][case % 5];
        let columns =
            [Column::Input(element, &xs), Column::Constant(I32, &multipliers), Column::Constant(I8, &shifts)];
        let (got, _) = evaluate(&columns, |body, it| {
            let x = body.to(I32, it[0]);
            let scaled = apply_scale(body, [x, it[1], it[2]], twice);
            let moved = body.with(AddI, scaled, zero_point);
            let above = body.with(MaxSI, moved, low);
            let clamped = body.with(MinSI, above, high);
            body.to(if high == 127 { I8 } else { I32 }, clamped)
        });
        let want = |i: usize| {
            i64::from(scaled(xs[i], multipliers[i], shifts[i], twice).wrapping_add(zero_point as i32))
                .clamp(low, high)
        };
        assert_eq!(got, (0..LENGTH).map(want).collect::<Vec<_>>(), "case {case}");
    }
}

#[test]
fn requantisation_takes_a_few_instructions_a_vector() {
    let xs: Vec<i64> = (0..3200).map(|i| i * 77 - 99_999).collect();
    for (shift, is_unsigned) in [(40, false), (32, false), (32, true)] {
        let (got, instructions) = evaluate(&[Column::Input(I32, &xs)], |body, it| {
            let (multiplier, amount) = (body.literal(I32, 1_234_567_890), body.literal(I8, shift));
            let result = apply_scale(body, [it[0], multiplier, amount], true);
            // IREE's spelling when the shift leaves exactly the upper word.
            if let (ScalarOp::Binary(op, ..), true) = (&mut body.scalars[result.0 - 1].op, is_unsigned) {
                *op = ShrUI;
            }
            result
        });
        assert_eq!(
            got,
            xs.iter().map(|&x| i64::from(scaled(x, 1_234_567_890, shift, true))).collect::<Vec<_>>()
        );
        assert!(instructions < 15 * 3200 / 32, "{instructions} instructions");
    }
}

fn reference(op: Binary, a: i64, b: i64, bits: u32) -> i64 {
    let unsigned = |value: i64| value as u64 & (u64::MAX >> (64 - bits));
    let value = match op {
        AddI => a.wrapping_add(b),
        SubI => a.wrapping_sub(b),
        MulI => a.wrapping_mul(b),
        DivSI => a / b,
        RemSI => a % b,
        DivUI => (unsigned(a) / unsigned(b)) as i64,
        RemUI => (unsigned(a) % unsigned(b)) as i64,
        AndI => a & b,
        OrI => a | b,
        XorI => a ^ b,
        ShlI => a << b,
        ShrSI => a >> b,
        ShrUI => (unsigned(a) >> b) as i64,
        MinSI => a.min(b),
        MaxSI => a.max(b),
        MinUI => unsigned(a).min(unsigned(b)) as i64,
        MaxUI => unsigned(a).max(unsigned(b)) as i64,
        _ => unreachable!("{op:?} is not an integer operation"),
    };
    value << (64 - bits) >> (64 - bits)
}

const WITHOUT_DIVISION: [Binary; 13] =
    [AddI, SubI, MulI, AndI, OrI, XorI, ShlI, ShrSI, ShrUI, MinSI, MaxSI, MinUI, MaxUI];

/// Random expressions over operands of mixed widths, which exercise the choice of lane width.
#[test]
fn random_expressions_wrap_as_their_types_do() {
    let mut random = Rng::with_seed(2);
    for case in 0..300 {
        let elements = [I8, I16, I32, I64].map(|widest| if case % 2 == 0 { widest } else { I8 });
        let inputs =
            elements.map(|element| (0..37).map(|_| of_bits(&mut random, element.bits())).collect::<Vec<_>>());
        let columns: Vec<Column> =
            elements.iter().zip(&inputs).map(|(&element, values)| Column::Input(element, values)).collect();
        let mut want = Vec::new();
        let (got, _) = evaluate(&columns, |body, arguments| {
            let mut known: Vec<(ScalarId, Vec<i64>)> =
                arguments.iter().copied().zip(inputs.clone()).collect();
            for _ in 0..6 {
                let next = random_step(&mut random, body, &known);
                known.push(next);
            }
            let (last, values) = &known[known.len() - 1];
            let (element, dropped) = [(I8, 0), (I16, 0), (I32, 0), (I32, 32)][random.usize(0..=3)];
            want = values.iter().map(|&value| reference(AddI, value >> dropped, 0, element.bits())).collect();
            let wide = body.to(I64, *last);
            let part = body.with(ShrSI, wide, dropped);
            body.to(element, part)
        });
        assert_eq!(got, want, "case {case}");
    }
}

/// One more operation, on the latest value and on an earlier one or a constant.
fn random_step(random: &mut Rng, body: &mut Body, known: &[(ScalarId, Vec<i64>)]) -> (ScalarId, Vec<i64>) {
    let element = [I8, I16, I32, I32, I64][random.usize(0..=4)];
    let bits = element.bits();
    let converted = |random: &mut Rng, body: &mut Body, (id, values): &(ScalarId, Vec<i64>)| {
        let from = body.scalars[*id].element.bits();
        let zero_extends = from < bits && random.i64(0..=3) == 0;
        let cast =
            body.push(element, ScalarOp::Cast(if zero_extends { Cast::Unsigned } else { Cast::Signed }, *id));
        let mask = if zero_extends { (1 << from) - 1 } else { -1 };
        (cast, values.iter().map(|&value| reference(AndI, value, mask, bits)).collect::<Vec<_>>())
    };
    let (a, left) = converted(random, body, &known[known.len() - 1]);
    let (mut b, mut right) = match random.i64(0..=2) {
        0 => {
            let constant = of_bits(random, bits);
            (body.literal(element, constant), vec![constant; left.len()])
        }
        _ => {
            let earlier = &known[random.usize(..known.len())];
            converted(random, body, earlier)
        }
    };
    let choice = random.usize(..=if element == I64 { 14 } else { 20 });
    let mut constrain = |body: &mut Body, op, constant| {
        b = body.with(op, b, constant);
        right.iter_mut().for_each(|value| *value = reference(op, *value, constant, bits));
    };
    let op = match choice {
        0..13 => WITHOUT_DIVISION[choice],
        13 | 14 => {
            let predicate = if choice == 13 { IntPredicate::Sgt } else { IntPredicate::Ule };
            let other = body.with(XorI, b, 5);
            let holds = |a, b| if choice == 13 { a > b } else { reference(MinUI, a, b, bits) == a };
            let values =
                left.iter().zip(&right).map(|(&a, &b)| if holds(a, b) { a } else { b ^ 5 }).collect();
            return (body.choose((predicate, a, b), a, other), values);
        }
        15 => {
            let zeros = |value: i64| i64::from(((value << (64 - bits)) as u64).leading_zeros().min(bits));
            return (
                body.push(element, ScalarOp::Unary(Unary::Ctlz, a)),
                left.into_iter().map(zeros).collect(),
            );
        }
        16 => {
            let size = |value: i64| reference(AddI, value.abs(), 0, bits);
            return (
                body.push(element, ScalarOp::Unary(Unary::AbsI, a)),
                left.into_iter().map(size).collect(),
            );
        }
        _ => {
            constrain(body, MaxSI, 1);
            [DivSI, RemSI, DivUI, RemUI][choice - 17]
        }
    };
    if matches!(op, ShlI | ShrSI | ShrUI) {
        constrain(body, AndI, i64::from(bits) - 1);
    }
    (body.op(op, a, b), left.iter().zip(&right).map(|(&a, &b)| reference(op, a, b, bits)).collect())
}
