//! The arithmetic on one element.

use coralnpu_mlir_text::{Builder, Dtype, Type, Value};

use crate::ir::{Arithmetic, Function, Number};
use crate::print::literal;

/// The nearest number of its type to `value`.
pub fn whole(out: &mut Builder, value: i64, element: Dtype) -> Value {
    let literal = match element {
        Dtype::F32 => literal(Number::Float((value as f32).into()), Dtype::F32),
        Dtype::F64 => literal(Number::Float(value as f64), Dtype::F64),
        _ => literal(Number::Int(value), Dtype::I64),
    };
    out.constant(literal, &Type::scalar(element))
}

pub fn arithmetic(out: &mut Builder, op: Arithmetic, a: &Value, b: &Value) -> Value {
    let name = match (op, a.element().is_float()) {
        (Arithmetic::Add, true) => "arith.addf",
        (Arithmetic::Sub, true) => "arith.subf",
        (Arithmetic::Mul, true) => "arith.mulf",
        (Arithmetic::Div, true) => "arith.divf",
        (Arithmetic::Add, false) => "arith.addi",
        (Arithmetic::Sub, false) => "arith.subi",
        (Arithmetic::Mul, false) => "arith.muli",
        (Arithmetic::Div, false) => return quotient(out, a, b),
    };
    out.elementwise(name, &[a, b])
}

/// `arith.divsi` is undefined for a divisor of 0 and for `MIN / -1`, so both divide by 1 and are then put right.
fn quotient(out: &mut Builder, a: &Value, b: &Value) -> Value {
    let [zero, one, minus_one] = [0, 1, -1].map(|value| whole(out, value, a.element()));
    let [is_zero, is_minus_one] = [&zero, &minus_one].map(|it| out.compare("eq", b, it));
    let nonzero = out.elementwise("arith.select", &[&is_zero, &one, b]);
    let safe = out.elementwise("arith.select", &[&is_minus_one, &one, &nonzero]);
    let quotient = out.elementwise("arith.divsi", &[a, &safe]);
    let negated = out.elementwise("arith.subi", &[&zero, a]);
    let signed = out.elementwise("arith.select", &[&is_minus_one, &negated, &quotient]);
    out.elementwise("arith.select", &[&is_zero, &zero, &signed])
}

pub fn function(out: &mut Builder, function: Function, x: &Value) -> Value {
    let is_float = x.element().is_float();
    match function {
        // A maximum would keep NaN.
        Function::Relu => {
            let zero = whole(out, 0, x.element());
            let is_positive = out.compare(if is_float { "ogt" } else { "sgt" }, x, &zero);
            out.elementwise("arith.select", &[&is_positive, x, &zero])
        }
        Function::Neg if is_float => out.elementwise("arith.negf", &[x]),
        Function::Neg => {
            let zero = whole(out, 0, x.element());
            out.elementwise("arith.subi", &[&zero, x])
        }
        Function::Exp => out.elementwise("math.exp", &[x]),
        Function::Log => out.elementwise("math.log", &[x]),
    }
}
