//! Float functions and comparisons, against Rust's own in f64.

use coralnpu_graph::Element::{Bf16, F32, I1};
use coralnpu_graph::{Binary, Cast, FloatPredicate, ScalarOp, Unary};
use fastrand::Rng;

use crate::harness::{Build, Column, evaluate};

const EDGES: [f32; 16] = [
    0.0,
    -0.0,
    0.5,
    -0.5,
    1.0,
    1.5,
    2.5,
    -2.5,
    0.499_999_97,
    8_388_609.0,
    1e-42,
    88.7,
    -100.0,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
];

fn bits(values: &[f32]) -> Vec<i64> {
    values.iter().map(|value| i64::from(value.to_bits() as i32)).collect()
}

fn samples() -> Vec<f32> {
    let mut random = Rng::with_seed(3);
    let mut sample = |i| match i % 3 {
        0 => f32::from_bits(random.u32(..)),
        1 => random.i64(-100_000..=100_000) as f32 / 1000.0,
        _ => random.i64(-200_000..=200_000) as f32 / 100_000.0,
    };
    (0..6000).map(&mut sample).chain(EDGES).collect()
}

/// The distance in units of the last place; any NaN equals any other.
fn distance(got: i64, want: f32) -> u64 {
    if want.is_nan() && f32::from_bits(got as u32).is_nan() { 0 } else { got.abs_diff(bits(&[want])[0]) }
}

#[test]
fn functions_are_within_a_few_units_of_the_last_place() {
    type Function = fn(f64) -> f64;
    let functions: [(Unary, Function, u64); 11] = [
        (Unary::Exp, f64::exp, 2),
        (Unary::Log, f64::ln, 3),
        (Unary::Tanh, f64::tanh, 4),
        (Unary::Rsqrt, |x| x.sqrt().recip(), 1),
        (Unary::Sqrt, f64::sqrt, 0),
        (Unary::Floor, f64::floor, 0),
        (Unary::Ceil, f64::ceil, 0),
        (Unary::Round, f64::round, 0),
        (Unary::RoundEven, f64::round_ties_even, 0),
        (Unary::AbsF, f64::abs, 0),
        (Unary::NegF, |x| -x, 0),
    ];
    let xs = samples();
    for (op, function, allowed) in functions {
        let (got, _) = evaluate(&[Column::Input(F32, &bits(&xs))], |body, it| {
            body.push(F32, ScalarOp::Unary(op, it[0]))
        });
        for (&x, got) in xs.iter().zip(got) {
            let want = function(x.into()) as f32;
            assert!(
                distance(got, want) <= allowed,
                "{op:?}({x}) is {}, not {want}",
                f32::from_bits(got as u32)
            );
        }
    }
}

fn pairs() -> (Vec<f32>, Vec<f32>) {
    EDGES.iter().flat_map(|&a| EDGES.map(|b| (a, b))).unzip()
}

#[test]
fn every_predicate_treats_nan_as_it_says() {
    let (a, b) = pairs();
    for outcomes in 0..16 {
        let [less, equal, greater, unordered] = [1, 2, 4, 8].map(|bit| outcomes & bit != 0);
        let predicate = FloatPredicate { less, equal, greater, unordered };
        let columns = [Column::Input(F32, &bits(&a)), Column::Input(F32, &bits(&b))];
        let (got, _) = evaluate(&columns, |body, it| body.push(I1, ScalarOp::CmpF(predicate, it[0], it[1])));
        let holds = |(a, b): (&f32, &f32)| {
            a.partial_cmp(b).map_or(unordered, |order| [less, equal, greater][(order as i32 + 1) as usize])
        };
        assert_eq!(got, a.iter().zip(&b).map(holds).map(i64::from).collect::<Vec<_>>(), "{predicate:?}");
    }
}

#[test]
fn maximum_keeps_nan_and_orders_zeros() {
    let (a, b) = pairs();
    let columns = [Column::Input(F32, &bits(&a)), Column::Input(F32, &bits(&b))];
    let (got, _) =
        evaluate(&columns, |body, it| body.push(F32, ScalarOp::Binary(Binary::MaximumF, it[0], it[1])));
    for ((&a, &b), got) in a.iter().zip(&b).zip(got) {
        let want = if a.is_nan() || b.is_nan() { f32::NAN } else { std::cmp::max_by(a, b, f32::total_cmp) };
        assert_eq!(distance(got, want), 0, "maximum({a}, {b})");
    }
}

#[test]
fn a_constant_bound_keeps_nan_and_orders_zeros_too() {
    for (op, bound) in
        [Binary::MinimumF, Binary::MaximumF].into_iter().flat_map(|op| EDGES.map(|bound| (op, bound)))
    {
        let (got, _) = evaluate(&[Column::Input(F32, &bits(&EDGES))], |body, it| {
            body.with(op, it[0], bits(&[bound])[0])
        });
        let pick = if op == Binary::MinimumF { std::cmp::min_by } else { std::cmp::max_by };
        for (x, got) in EDGES.into_iter().zip(got) {
            let want = if x.is_nan() || bound.is_nan() { f32::NAN } else { pick(x, bound, f32::total_cmp) };
            assert_eq!(distance(got, want), 0, "{op:?}({x}, {bound})");
        }
    }
}

#[test]
fn bf16_rounds_to_nearest_even() {
    let cases = [
        (0x3f80_8000_u32, 0x3f80_u16),
        (0x3f81_8000, 0x3f82),
        (0xbf80_8001, 0xbf81),
        (0x7f7f_ffff, 0x7f80),
        (0x7fff_ffff, 0x7fc0),
    ];
    let inputs = cases.map(|(input, _)| i64::from(input as i32));
    let (got, _) = evaluate(&[Column::Input(F32, &inputs)], |body, it| {
        body.push(Bf16, ScalarOp::Cast(Cast::Float, it[0]))
    });
    assert_eq!(got, cases.map(|(_, output)| i64::from(output as i16)));
}
