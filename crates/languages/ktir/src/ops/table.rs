//! One row an op: its name, its cost class, and what it does.

use super::Cost::{self, *};
use super::Signature::{self, *};
use super::{Definition, Form, Kernel};
use crate::ir::Dtype::{self, Index};
use crate::read::{Parsed, Reader, arith, inter_tile, linalg, loops, memory, scf, structured, tensor, tiles};

const fn each(name: &'static str, cost: Cost, signature: Signature, kernel: Kernel) -> Definition {
    Definition { name, cost, form: Form::Elementwise(signature, kernel) }
}

const fn cast(name: &'static str, converts: fn(Dtype, Dtype) -> bool, kernel: Kernel) -> Definition {
    each(name, Free, Cast(converts), kernel)
}

const fn alias(name: &'static str, cost: Cost, of: &'static str) -> Definition {
    Definition { name, cost, form: Form::Alias(of) }
}

const fn named(
    name: &'static str,
    cost: Cost,
    floats: &'static str,
    integers: Option<&'static str>,
) -> Definition {
    Definition { name, cost, form: Form::Named(floats, integers) }
}

const fn op(
    name: &'static str,
    cost: Cost,
    read: for<'a> fn(&mut Reader<'a>) -> crate::Result<Parsed>,
) -> Definition {
    Definition { name, cost, form: Form::Other(read) }
}

fn floats(a: Dtype, b: Dtype) -> bool {
    a.is_float() && b.is_float()
}

/// Whether both are integers of a fixed width.
fn sized(a: Dtype, b: Dtype) -> bool {
    !a.is_float() && !b.is_float() && a != Index && b != Index
}

fn index_and_sized(a: Dtype, b: Dtype) -> bool {
    a == Index && sized(b, b) || b == Index && sized(a, a)
}

/// NaN if either is, and +0 is greater than -0.
fn maximum(a: f32, b: f32) -> f32 {
    if a == b {
        f32::from_bits(a.to_bits() & b.to_bits())
    } else if a > b || a.is_nan() {
        a
    } else {
        b
    }
}

fn floor_divide(a: i64, b: i64) -> i64 {
    a.wrapping_div(b).wrapping_sub(i64::from(a.wrapping_rem(b) != 0 && (a < 0) != (b < 0)))
}

fn ceil_divide(a: i64, b: i64) -> i64 {
    floor_divide(a, b).wrapping_add(i64::from(a.wrapping_rem(b) != 0))
}

#[rustfmt::skip]
pub static OPS: &[Definition] = &[
    op("ktdp.get_compute_tile_id",               Free,          memory::core_id),
    op("ktdp.construct_memory_view",             Free,          memory::view),
    op("ktdp.construct_distributed_memory_view", Free,          memory::distributed),
    op("ktdp.construct_access_tile",             Free,          tiles::direct),
    op("ktdp.construct_indirect_access_tile",    Free,          tiles::indirect),
    op("ktdp.load",                              Memory,        memory::load),
    op("ktdp.store",                             Memory,        memory::store),
    op("ktdp.inter_tile_produce",                Free,          inter_tile::produce),
    op("ktdp.inter_tile_reduce",                 Communication, inter_tile::reduce),
    op("memref.subview",                         Free,          memory::subview),

    op("scf.for",      Free, scf::for_loop),
    op("scf.if",       Free, scf::conditional),
    op("scf.forall",   Free, loops::forall),
    op("scf.parallel", Free, loops::parallel),

    op("tensor.empty",          Free, tensor::empty),
    op("tensor.splat",          Free, tensor::splat),
    op("tensor.from_elements",  Free, tensor::from_elements),
    op("tensor.generate",       Free, structured::generate),
    op("tensor.extract",        Free, tensor::extract),
    op("tensor.insert",         Free, tensor::insert),
    op("tensor.extract_slice",  Free, tensor::extract_slice),
    op("tensor.insert_slice",   Free, tensor::insert_slice),
    op("tensor.expand_shape",   Free, tensor::expand_shape),
    op("tensor.collapse_shape", Free, tensor::collapse_shape),
    op("tensor.reshape",        Free, tensor::reshape),

    op("linalg.matmul",       Matmul, linalg::matmul),
    op("linalg.batch_matmul", Matmul, linalg::batch_matmul),
    op("linalg.generic",      Float,  structured::generic),
    op("linalg.map",          Free,   structured::map),
    op("linalg.reduce",       Free,   structured::reduce),
    op("linalg.index",        Free,   structured::index),
    op("linalg.fill",         Free,   linalg::fill),
    op("linalg.copy",         Free,   linalg::copy),
    op("linalg.broadcast",    Free,   linalg::broadcast),
    op("linalg.transpose",    Free,   linalg::transpose),
    op("linalg.elementwise",  Free,   linalg::elementwise),
    named("linalg.add",  Float,          "arith.addf",     Some("arith.addi")),
    named("linalg.sub",  Float,          "arith.subf",     Some("arith.subi")),
    named("linalg.mul",  Float,          "arith.mulf",     Some("arith.muli")),
    named("linalg.div",  Float,          "arith.divf",     Some("arith.divsi")),
    named("linalg.max",  Float,          "arith.maximumf", Some("arith.maxsi")),
    named("linalg.min",  Float,          "arith.minimumf", Some("arith.minsi")),
    named("linalg.exp",  Transcendental, "math.exp",       None),
    named("linalg.sqrt", Transcendental, "math.sqrt",      None),

    op("arith.constant", Free, arith::constant),
    op("affine.apply",   Free, arith::affine_apply),
    op("affine.min",     Free, arith::affine_min),
    op("affine.max",     Free, arith::affine_max),

    each("arith.addf",     Float, Floats(2),     |c| c.float2(|a, b| a + b)),
    each("arith.subf",     Float, Floats(2),     |c| c.float2(|a, b| a - b)),
    each("arith.mulf",     Float, Floats(2),     |c| c.float2(|a, b| a * b)),
    each("arith.divf",     Float, Floats(2),     |c| c.float2(|a, b| a / b)),
    each("arith.remf",     Float, Floats(2),     |c| c.float2(|a, b| a % b)),
    each("arith.negf",     Float, Floats(1),     |c| c.float(|a| -a)),
    each("arith.maximumf", Float, Floats(2),     |c| c.float2(maximum)),
    each("arith.minimumf", Float, Floats(2),     |c| c.float2(|a, b| -maximum(-a, -b))),
    each("arith.maxnumf",  Float, Floats(2),     |c| c.float2(f32::max)),
    each("arith.minnumf",  Float, Floats(2),     |c| c.float2(f32::min)),
    each("arith.cmpf",     Float, CompareFloats, |c| c.compare_floats()),
    each("arith.select",   Float, Select,        |c| c.select()),
    each("math.absf",      Float, Floats(1),     |c| c.float(f32::abs)),
    each("math.absi",      Float, Integers(1),   |c| c.signed(i64::wrapping_abs)),
    each("math.ceil",      Float, Floats(1),     |c| c.float(f32::ceil)),
    each("math.floor",     Float, Floats(1),     |c| c.float(f32::floor)),
    each("math.round",     Float, Floats(1),     |c| c.float(f32::round)),
    each("math.roundeven", Float, Floats(1),     |c| c.float(f32::round_ties_even)),
    each("math.fma",       Float, Floats(3),     |c| c.float3(f32::mul_add)),
    alias("arith.maxf",    Float, "arith.maximumf"),
    alias("arith.minf",    Float, "arith.minimumf"),
    alias("arith.absf",    Float, "math.absf"),

    each("math.exp",   Transcendental, Floats(1), |c| c.float(f32::exp)),
    each("math.exp2",  Transcendental, Floats(1), |c| c.float(f32::exp2)),
    each("math.log",   Transcendental, Floats(1), |c| c.float(f32::ln)),
    each("math.log2",  Transcendental, Floats(1), |c| c.float(f32::log2)),
    each("math.log1p", Transcendental, Floats(1), |c| c.float(f32::ln_1p)),
    each("math.sqrt",  Transcendental, Floats(1), |c| c.float(f32::sqrt)),
    each("math.rsqrt", Transcendental, Floats(1), |c| c.float(|a| 1.0 / a.sqrt())),
    each("math.tanh",  Transcendental, Floats(1), |c| c.float(f32::tanh)),
    each("math.sin",   Transcendental, Floats(1), |c| c.float(f32::sin)),
    each("math.cos",   Transcendental, Floats(1), |c| c.float(f32::cos)),
    each("math.erf",   Transcendental, Floats(1), |c| c.float(libm::erff)),
    each("math.powf",  Transcendental, Floats(2), |c| c.float2(f32::powf)),

    each("arith.addi",       Integer, Integers(2),     |c| c.signed2(i64::wrapping_add)),
    each("arith.subi",       Integer, Integers(2),     |c| c.signed2(i64::wrapping_sub)),
    each("arith.muli",       Integer, Integers(2),     |c| c.signed2(i64::wrapping_mul)),
    each("arith.divsi",      Integer, Integers(2),     |c| c.divisor()?.signed2(i64::wrapping_div)),
    each("arith.remsi",      Integer, Integers(2),     |c| c.divisor()?.signed2(i64::wrapping_rem)),
    each("arith.floordivsi", Integer, Integers(2),     |c| c.divisor()?.signed2(floor_divide)),
    each("arith.ceildivsi",  Integer, Integers(2),     |c| c.divisor()?.signed2(ceil_divide)),
    each("arith.divui",      Integer, Integers(2),     |c| c.divisor()?.unsigned2(|a, b| a / b)),
    each("arith.remui",      Integer, Integers(2),     |c| c.divisor()?.unsigned2(|a, b| a % b)),
    each("arith.ceildivui",  Integer, Integers(2),     |c| c.divisor()?.unsigned2(u64::div_ceil)),
    each("arith.andi",       Integer, Integers(2),     |c| c.signed2(|a, b| a & b)),
    each("arith.ori",        Integer, Integers(2),     |c| c.signed2(|a, b| a | b)),
    each("arith.xori",       Integer, Integers(2),     |c| c.signed2(|a, b| a ^ b)),
    each("arith.shli",       Integer, Integers(2),     |c| c.unsigned2(|a, b| a.unbounded_shl(b.min(64) as u32))),
    each("arith.shrui",      Integer, Integers(2),     |c| c.unsigned2(|a, b| a.unbounded_shr(b.min(64) as u32))),
    each("arith.shrsi",      Integer, Integers(2),     |c| c.signed2(|a, b| a >> (b as u64).min(63))),
    each("arith.maxsi",      Integer, Integers(2),     |c| c.signed2(i64::max)),
    each("arith.minsi",      Integer, Integers(2),     |c| c.signed2(i64::min)),
    each("arith.maxui",      Integer, Integers(2),     |c| c.unsigned2(u64::max)),
    each("arith.minui",      Integer, Integers(2),     |c| c.unsigned2(u64::min)),
    each("arith.cmpi",       Integer, CompareIntegers, |c| c.compare_integers()),

    cast("arith.extf",         |a, b| floats(a, b) && a.bits() < b.bits(),      |c| c.float(|a| a)),
    cast("arith.truncf",       |a, b| floats(a, b) && a.bits() > b.bits(),      |c| c.float(|a| a)),
    cast("arith.convertf",     floats,                                          |c| c.float(|a| a)),
    cast("arith.extsi",        |a, b| sized(a, b) && a.bits() < b.bits(),       |c| c.signed(|a| a)),
    cast("arith.extui",        |a, b| sized(a, b) && a.bits() < b.bits(),       |c| c.signed(|a| c.from.unsigned(a) as i64)),
    cast("arith.trunci",       |a, b| sized(a, b) && a.bits() > b.bits(),       |c| c.signed(|a| a)),
    cast("arith.index_cast",   index_and_sized,                                 |c| c.signed(|a| a)),
    cast("arith.index_castui", index_and_sized,                                 |c| c.signed(|a| c.from.unsigned(a) as i64)),
    cast("arith.sitofp",       |a, b| sized(a, a) && b.is_float(),              |c| c.integer_to_float(|a| a as f32)),
    cast("arith.uitofp",       |a, b| sized(a, a) && b.is_float(),              |c| c.integer_to_float(|a| c.from.unsigned(a) as f32)),
    cast("arith.fptosi",       |a, b| a.is_float() && sized(b, b),              |c| c.float_to_integer(|a| a as i64)),
    cast("arith.fptoui",       |a, b| a.is_float() && sized(b, b),              |c| c.float_to_integer(|a| a as u64 as i64)),
    cast("arith.bitcast",      |a, b| a.bits() == b.bits() && a != Index && b != Index, |c| c.bitcast()),
];
