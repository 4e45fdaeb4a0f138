//! Measures each function against `libm` in `f64`, at every 4,099th float.
//!
//! `CORALNPU_SWEEP_STRIDE=1` takes every float, and `--nocapture` shows the largest errors.

use coralnpu_graph::{Binary, Cast, Element, FloatPredicate, Unary};
use coralnpu_math::{Builder, Float, Int, narrow, repaired};
use half::{bf16, f16};

type Function = fn(f64) -> f64;

/// Computes at once, on bits.
struct Native;

impl Builder for Native {
    type Value = u32;

    fn float(&self, value: f32) -> u32 {
        value.to_bits()
    }

    fn int(&self, value: i32) -> u32 {
        value as u32
    }

    #[inline(always)]
    fn cast(&self, op: Cast, _: Element, a: u32) -> u32 {
        match op {
            Cast::Bitcast => a,
            Cast::SiToFp => (a as i32 as f32).to_bits(),
            Cast::FpToSi => f32::from_bits(a) as i32 as u32,
            Cast::UiToFp => (a as f32).to_bits(),
            _ => unreachable!("no function uses {op:?}"),
        }
    }

    #[inline(always)]
    fn unary(&self, op: Unary, a: u32) -> u32 {
        let a = f32::from_bits(a);
        f32::to_bits(match op {
            Unary::NegF => -a,
            Unary::AbsF => a.abs(),
            Unary::Sqrt => a.sqrt(),
            _ => unreachable!("the core has no {op:?}"),
        })
    }

    #[inline(always)]
    fn binary(&self, op: Binary, a: u32, b: u32) -> u32 {
        let (x, y) = (f32::from_bits(a), f32::from_bits(b));
        match op {
            Binary::AddF => (x + y).to_bits(),
            Binary::SubF => (x - y).to_bits(),
            Binary::MulF => (x * y).to_bits(),
            Binary::DivF => (x / y).to_bits(),
            Binary::MinNumF | Binary::MaxNumF if x.is_nan() => b,
            Binary::MinNumF => x.min(y).to_bits(),
            Binary::MaxNumF => x.max(y).to_bits(),
            Binary::CopySign => x.copysign(y).to_bits(),
            Binary::AddI => a.wrapping_add(b),
            Binary::SubI => a.wrapping_sub(b),
            Binary::MulI => a.wrapping_mul(b),
            Binary::AndI => a & b,
            Binary::OrI => a | b,
            Binary::XorI => a ^ b,
            Binary::ShlI => a << b,
            Binary::ShrUI => a >> b,
            Binary::ShrSI => (a as i32 >> b) as u32,
            Binary::MinUI => a.min(b),
            Binary::MinSI => (a as i32).min(b as i32) as u32,
            _ => unreachable!("no function uses {op:?}"),
        }
    }

    fn fma(&self, a: u32, b: u32, c: u32) -> u32 {
        f32::from_bits(a).mul_add(f32::from_bits(b), f32::from_bits(c)).to_bits()
    }

    fn compare(&self, predicate: FloatPredicate, a: u32, b: u32) -> u32 {
        predicate.for_order(f32::from_bits(a).partial_cmp(&f32::from_bits(b))).into()
    }

    fn select(&self, condition: u32, then: u32, otherwise: u32) -> u32 {
        if condition != 0 { then } else { otherwise }
    }
}

fn value(x: f32) -> Float<'static, Native> {
    Float(&Native, x.to_bits())
}

fn apply(op: Unary, x: f32, fast_math: bool) -> f32 {
    f32::from_bits(coralnpu_math::apply(op, value(x), fast_math).unwrap().1)
}

const EDGES: [f32; 12] =
    [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 0.499_999_97, 8_388_609.0, 1e-42, f32::INFINITY, f32::NAN];

fn edges() -> impl Iterator<Item = f32> {
    EDGES.into_iter().flat_map(|x| [x, -x])
}

fn floats() -> impl Iterator<Item = f32> {
    let stride = std::env::var("CORALNPU_SWEEP_STRIDE").map_or(4099, |text| text.parse().unwrap());
    // Where the fast functions change from their formula to a constant.
    let limits = [7.183_625_7_f32, 4.0, -87.336_55, 88.8, -88.0, 20.0].map(f32::to_bits);
    let near_limits = limits.into_iter().flat_map(|bits| bits - 64..bits + 64);
    (0..=u32::MAX).step_by(stride).chain(near_limits).map(f32::from_bits).chain(edges())
}

fn assert_at_most(name: &str, bound: f64, error: impl Fn(f32) -> f64) {
    let (worst, at) = floats().map(|x| (error(x).abs(), x)).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    println!("{name}: {worst:.3e} at {at:e}");
    assert!(worst <= bound, "{name} is off by {worst:e} at {at:e}");
}

/// The distance in units of the last place; any NaN equals any other.
fn ulps(got: f32, want: f64) -> f64 {
    if got.is_nan() && want.is_nan() { 0.0 } else { got.to_bits().abs_diff((want as f32).to_bits()).into() }
}

/// The error of a fast function. A NaN must give a NaN, and nothing else may.
fn fast_error(op: Unary, x: f32, error: impl Fn(f32) -> f64) -> f64 {
    let got = apply(op, x, true);
    assert_eq!(got.is_nan(), x.is_nan(), "{op:?}({x}) is {got}");
    if x.is_nan() { 0.0 } else { error(got) }
}

#[test]
fn fast_tanh_and_erf_saturate_at_one() {
    let functions: [(Unary, Function, f32, f64); 2] =
        [(Unary::Tanh, libm::tanh, 7.19, 1.6e-6), (Unary::Erf, libm::erf, 4.0, 5e-7)];
    for (op, function, limit, bound) in functions {
        assert_at_most(&format!("fast {op:?}"), bound, |x| {
            fast_error(op, x, |got| {
                assert!(got.abs() <= 1.0 && (x.abs() < limit || got.abs() == 1.0), "{op:?}({x}) is {got}");
                f64::from(got) - function(x.into())
            })
        });
    }
}

#[test]
fn fast_gelu_is_as_close_as_erf_makes_it() {
    assert_at_most("fast gelu, over |x|", 3e-7, |x| {
        let (got, wide) = (f64::from(f32::from_bits(coralnpu_math::gelu(value(x)).1)), f64::from(x));
        let want = wide / 2.0 * libm::erfc(-wide / std::f64::consts::SQRT_2);
        assert_eq!(
            (got.is_nan(), got.is_infinite()),
            (want.is_nan(), want.is_infinite()),
            "gelu({x}) is {got}"
        );
        if want.is_finite() { (got - want) / wide.abs().max(1e-30) } else { 0.0 }
    });
}

#[test]
fn fast_logistic_runs_from_zero_to_one() {
    assert_at_most("fast logistic, relative", 9e-7, |x| {
        let got = f32::from_bits(coralnpu_math::logistic(value(x)).1);
        assert!(
            if x.is_nan() { got.is_nan() } else { got.is_sign_positive() && got <= 1.0 },
            "{x} gives {got}"
        );
        match x {
            ..-87.7 => f64::from(got != 0.0),
            ..-87.3 => f64::from(got > 2.0 * f32::MIN_POSITIVE),
            0.0 => f64::from(got != 0.5),
            ..18.0 => f64::from(got) * (1.0 + libm::exp(-f64::from(x))) - 1.0,
            _ => f64::from(got < 1.0),
        }
    });
}

#[test]
fn fast_exp_ends_in_zero_and_infinity() {
    assert_at_most("fast exp, relative", 2.2e-7, |x| {
        fast_error(Unary::Exp, x, |got| match got {
            _ if x < -86.989_97 => f64::from(got != 0.0),
            _ if x > 88.722_83 => f64::from(got != f32::INFINITY),
            _ => f64::from(got) / libm::exp(x.into()) - 1.0,
        })
    });
}

#[test]
fn the_exp_of_arithmetic_is_the_same_but_for_a_negative_nan() {
    for x in floats().filter(|x| !(x.is_nan() && x.is_sign_negative())) {
        let got = f32::from_bits(coralnpu_math::exp_of_arithmetic(value(x)).1);
        assert_eq!(ulps(got, apply(Unary::Exp, x, true).into()), 0.0, "exp({x}) is {got}");
    }
}

#[test]
fn accurate_functions_are_within_a_few_units_of_the_last_place() {
    let functions: [(Unary, Function, f64); 11] = [
        (Unary::Exp, libm::exp, 1.0),
        (Unary::ExpM1, libm::expm1, 4.0),
        (Unary::Log, libm::log, 3.0),
        (Unary::Log1p, libm::log1p, 3.0),
        (Unary::Tanh, libm::tanh, 4.0),
        (Unary::Erf, libm::erf, 2.0),
        (Unary::Rsqrt, |x| x.sqrt().recip(), 1.0),
        (Unary::Floor, f64::floor, 0.0),
        (Unary::Ceil, f64::ceil, 0.0),
        (Unary::Round, f64::round, 0.0),
        (Unary::RoundEven, f64::round_ties_even, 0.0),
    ];
    for (op, function, bound) in functions {
        assert_at_most(&format!("{op:?}, ulps"), bound, |x| ulps(apply(op, x, false), function(x.into())));
    }
}

fn pow(x: f32, y: f32) -> f32 {
    f32::from_bits(coralnpu_math::pow(value(x), value(y)).1)
}

#[test]
fn pow_has_the_special_cases_of_c() {
    for (x, y) in edges().flat_map(|x| edges().map(move |y| (x, y))) {
        assert!(ulps(pow(x, y), libm::pow(x.into(), y.into())) <= 2.0, "pow({x}, {y}) is {}", pow(x, y));
    }
}

#[test]
fn the_error_of_pow_grows_only_with_the_exponent() {
    for y in [-7.0, -0.3, 0.5, 2.2, 3.0, 40.0_f32] {
        let bound = 3.0 + f64::from(y.abs());
        assert_at_most(&format!("x^{y}, ulps"), bound, |x| ulps(pow(x, y), libm::pow(x.into(), y.into())));
    }
}

#[test]
fn simple_powers_have_the_special_cases_too() {
    for y in [-1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0, 4.0_f32] {
        assert_at_most(&format!("simple x^{y}, ulps"), 2.0, |x| {
            let got = coralnpu_math::simple_pow(value(x), y).unwrap();
            ulps(f32::from_bits(got.1), libm::pow(x.into(), y.into()))
        });
    }
}

#[test]
fn repaired_functions_are_within_a_few_units_of_the_last_place() {
    type Formula = fn(Float<'static, Native>) -> Float<'static, Native>;
    let functions: [(&str, Formula, Function, f64); 6] = [
        ("sinh", repaired::sinh, libm::sinh, 6.0),
        ("cosh", repaired::cosh, libm::cosh, 4.0),
        ("asinh", repaired::asinh, libm::asinh, 4.0),
        ("acosh", repaired::acosh, |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }, 4.0),
        ("log10", repaired::log10, libm::log10, 4.0),
        ("trunc", repaired::trunc, f64::trunc, 0.0),
    ];
    for (name, formula, function, bound) in functions {
        assert_at_most(name, bound, |x| ulps(f32::from_bits(formula(value(x)).1), function(x.into())));
    }
}

#[test]
fn a_small_angle_has_the_same_sine_and_cosine() {
    assert_at_most("small angle", 4e-7, |x| {
        let (angle, x) = (f64::from(f32::from_bits(repaired::small_angle(value(x)).1)), f64::from(x));
        assert!(if x.is_finite() { angle.abs() < 8192.0 } else { angle.is_nan() }, "{x} becomes {angle}");
        if x.is_finite() { (angle.sin() - x.sin()).hypot(angle.cos() - x.cos()) } else { 0.0 }
    });
}

#[test]
fn atan2_has_the_special_cases_of_c() {
    for (y, x) in edges().flat_map(|y| edges().map(move |x| (y, x))) {
        let got = repaired::atan2(value(y), value(x), |slope| value(f32::from_bits(slope.1).atan()));
        assert!(ulps(f32::from_bits(got.1), libm::atan2(y.into(), x.into())) <= 2.0, "atan2({y}, {x})");
    }
}

#[test]
fn narrow_floats_convert_exactly() {
    let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
    let halves = (0..=u16::MAX).map(f16::from_bits);
    for half in halves.clone() {
        let wide = narrow::from_f16(Int(&Native, half.to_bits() as i16 as u32));
        assert!(same(f32::from_bits(wide.1), half.to_f32()), "{half}");
    }
    let ties =
        halves.map(|half| (half.to_f32() + f16::from_bits(half.to_bits().wrapping_add(1)).to_f32()) / 2.0);
    let bf16_ties = (0..=u32::from(u16::MAX)).map(|high| f32::from_bits(high << 16 | 0x8000));
    for x in floats().chain(ties).chain(bf16_ties) {
        let (half, brain) = (narrow::to_f16(value(x)).1 as u16, narrow::to_bf16(value(x)).1 as u16);
        assert!(same(f16::from_bits(half).to_f32(), f16::from_f32(x).to_f32()), "{x:e} to f16");
        assert!(same(bf16::from_bits(brain).to_f32(), bf16::from_f32(x).to_f32()), "{x:e} to bf16");
    }
}

#[test]
fn leading_zeros_are_exact() {
    for word in floats().map(f32::to_bits).chain((0..32).map(|shift| u32::MAX >> shift)) {
        assert_eq!(coralnpu_math::leading_zeros(Int(&Native, word), 32).1, word.leading_zeros());
    }
}
