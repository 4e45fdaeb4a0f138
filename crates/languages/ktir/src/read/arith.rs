//! Constants, elementwise ops and `affine` ops.

use super::attribute::Attribute;
use super::{Parsed, Reader};
use crate::ir::{Dtype, Expr, Kind, Operator, Type, ValueId};
use crate::ops::{Scalar, Signature};
use crate::tensor::{Data, Tensor};
use crate::{Position, Result, float};

pub fn elementwise(r: &mut Reader) -> Result<Parsed> {
    let mut scalar = Scalar::named(r.definition.name);
    let signature = scalar.signature();
    if let predicates @ [_, ..] = signature.predicates() {
        let (position, word) =
            (r.position(), if r.sees("\"") { r.string()? } else { r.word("a predicate")? });
        let predicate = predicates.iter().position(|it| *it == word);
        scalar.predicate = predicate.ok_or_else(|| position.invalid(format!("unknown predicate {word}")))?;
        r.expect(",")?;
    }
    let operands = r.commas(Reader::operand)?;
    r.check(operands.len() == signature.arity(), || format!("takes {} operands", signature.arity()))?;
    // These flags only give a compiler more freedom.
    while (r.eat_word("fastmath") || r.eat_word("overflow")) && r.eat("<") {
        r.skip_to(">")?;
    }
    _ = r.eat_word("exact") || r.eat_word("nneg") || r.eat_word("to_nearest_even");
    r.skip_attributes()?;
    r.expect(":")?;
    let (position, mut ty) = (r.position(), r.read_type()?);
    if matches!(signature, Signature::Select) && r.eat(",") {
        r.require_type(position, operands[0], &ty)?;
        ty = r.read_type()?;
    }
    let last = operands.len() - 1;
    let alike = if matches!(signature, Signature::Select) { &operands[1..] } else { &operands[..] };
    alike.iter().try_for_each(|&operand| r.require_type(position, operand, &ty))?;
    let target = if matches!(signature, Signature::Cast(_)) {
        r.expect_word("to").and_then(|()| r.read_type())?
    } else {
        r.ty(operands[last]).clone()
    };
    let result = result_type(r, scalar, &operands, target)?;
    r.emit(Kind::Elementwise(scalar), operands, vec![result])
}

/// Checks the operands of an elementwise op. `target` is the result of a cast, and else the last operand's type.
pub(super) fn result_type(r: &Reader, scalar: Scalar, operands: &[ValueId], target: Type) -> Result<Type> {
    let signature = scalar.signature();
    r.check(operands.len() == signature.arity(), || {
        format!("gives {} {} operands", scalar.name(), operands.len())
    })?;
    let (first, ty) = (r.ty(operands[0]), r.ty(operands[operands.len() - 1]));
    let alike =
        operands[usize::from(matches!(signature, Signature::Select))..].iter().all(|&it| r.ty(it) == ty);
    let truth = ty.with_element(Dtype::I1);
    let fits = match signature {
        Signature::Floats(_) | Signature::CompareFloats => ty.element().is_float(),
        Signature::Integers(_) | Signature::CompareIntegers => !ty.element().is_float(),
        Signature::Select => *first == truth || *first == Type::Scalar(Dtype::I1),
        Signature::Cast(converts) => {
            let converts =
                converts(ty.element(), target.element()) && ty.with_element(target.element()) == target;
            r.check(converts, || format!("cannot convert {ty} to {target}")).map(|()| true)?
        }
    };
    r.check(ty.is_data() && fits && alike, || format!("cannot take {first}"))?;
    Ok(if signature.predicates().is_empty() { target } else { truth })
}

pub fn constant(r: &mut Reader) -> Result<Parsed> {
    r.skip_attributes()?;
    let is_dense = r.eat_word("dense") && r.expect("<").map(|()| true)?;
    let (position, mut literals, mut hex) = (r.position(), Vec::new(), None);
    match is_dense {
        true if r.sees("\"") => hex = Some(r.string()?),
        true => nested_literals(r, &mut literals)?,
        false => literals.push((position, r.literal()?)),
    }
    if is_dense {
        r.expect(">")?;
    }
    let is_bare_truth = !is_dense && !r.sees(":") && matches!(literals[0].1, "true" | "false");
    let ty =
        if is_bare_truth { Type::Scalar(Dtype::I1) } else { r.expect(":").and_then(|()| r.read_type())? };
    r.check(ty.is_data() && ty.is_tensor() == is_dense, || {
        format!("of this form cannot have the type {ty}")
    })?;
    let element = ty.element();
    let bits = match hex {
        Some(text) => {
            from_hex(text, &ty).ok_or_else(|| position.invalid(format!("the bytes do not make a {ty}")))?
        }
        None => {
            literals.into_iter().map(|(at, text)| literal_bits(at, text, element)).collect::<Result<_>>()?
        }
    };
    let count = bits.len();
    r.check(count == 1 || count == ty.elements(), || format!("has {count} elements for a {ty}"))?;
    let data = if element.is_float() {
        Data::rounded(element, bits.into_iter().map(|bits| float::from_bits(element, bits)))
    } else {
        Data::wrapped(element, bits.into_iter().map(|bits| bits as i64))
    };
    let shape = if count == 1 { Vec::new() } else { ty.shape().to_vec() };
    r.emit(Kind::Constant(Tensor { shape, data }), Vec::new(), vec![ty])
}

fn nested_literals<'a>(r: &mut Reader<'a>, literals: &mut Vec<(Position, &'a str)>) -> Result<()> {
    if r.sees("[") {
        return r.nested(|r| r.list("[]", |r| nested_literals(r, literals))).map(drop);
    }
    literals.push((r.position(), r.literal()?));
    Ok(())
}

fn literal_bits(position: Position, text: &str, element: Dtype) -> Result<u64> {
    let integer = match text {
        "true" | "false" if element == Dtype::I1 => Some(i128::from(text == "true")),
        _ if text.starts_with("0x") => i128::from_str_radix(&text[2..], 16).ok(),
        _ if element.is_float() => {
            let rounded = text.parse().ok().map(|value| Tensor::float(element, value));
            rounded.map(|it| it.bits(element)[0].into())
        }
        _ => text.parse().ok(),
    };
    let bits = integer.filter(|&value| element.holds(value)).map(|value| value as u64);
    bits.ok_or_else(|| position.invalid(format!("{text} is not a value of {element}")))
}

/// The little-endian bytes that MLIR prints for a long constant.
fn from_hex(text: &str, ty: &Type) -> Option<Vec<u64>> {
    let digits = text.strip_prefix("0x")?.as_bytes().chunks(2);
    let byte =
        |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok().filter(|it| it.len() == 2)?, 16).ok();
    let bytes: Vec<_> = digits.map(byte).collect::<Option<_>>()?;
    let size = ty.element().bits().div_ceil(8) as usize;
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
    (bytes.len() % size == 0).then(|| bytes.chunks(size).map(number).collect())
}

pub fn affine_apply(r: &mut Reader) -> Result<Parsed> {
    let results = affine_results(r)?;
    r.check(results.len() == 1, || "needs a map with one result").map(|()| results)
}

pub fn affine_min(r: &mut Reader) -> Result<Parsed> {
    affine_extreme(r, "arith.minsi")
}

pub fn affine_max(r: &mut Reader) -> Result<Parsed> {
    affine_extreme(r, "arith.maxsi")
}

fn affine_extreme(r: &mut Reader, op: &str) -> Result<Parsed> {
    let results = affine_results(r)?;
    r.check(!results.is_empty(), || "needs a map with a result")?;
    Ok(vec![results[1..].iter().try_fold(results[0], |best, &next| r.index_op(op, best, next))?])
}

/// Reads `MAP(dimensions)[symbols]`, and computes its results with `arith` ops.
fn affine_results(r: &mut Reader) -> Result<Parsed> {
    let position = r.position();
    let Attribute::Map(map) = r.attribute()? else { return Err(position.invalid("expected an affine_map")) };
    let mut operands = r.list("()", Reader::index_operand)?;
    if r.sees("[") {
        operands.extend(r.list("[]", Reader::index_operand)?);
    }
    r.skip_attributes()?;
    r.check(operands.len() == map.dimensions + map.symbols, || "needs a value for each variable of its map")?;
    map.results.iter().map(|expr| r.expand(expr, &operands)).collect()
}

impl Reader<'_> {
    pub(super) fn index_constant(&mut self, value: i64) -> Result<ValueId> {
        self.emit_part("arith.constant", Kind::Constant(Tensor::integer(value)), Vec::new(), Type::INDEX)
    }

    fn index_op(&mut self, name: &str, a: ValueId, b: ValueId) -> Result<ValueId> {
        self.emit_part(name, Kind::Elementwise(Scalar::named(name)), vec![a, b], Type::INDEX)
    }

    fn expand(&mut self, expr: &Expr, variables: &[ValueId]) -> Result<ValueId> {
        let (operator, pair) = match expr {
            Expr::Constant(value) => return self.index_constant(*value),
            Expr::Variable(index) => return Ok(variables[*index]),
            Expr::Binary(operator, pair) => (operator, pair),
        };
        let (a, b) = (self.expand(&pair[0], variables)?, self.expand(&pair[1], variables)?);
        match operator {
            Operator::Add => self.index_op("arith.addi", a, b),
            Operator::Multiply => self.index_op("arith.muli", a, b),
            Operator::FloorDivide => self.index_op("arith.floordivsi", a, b),
            Operator::CeilDivide => self.index_op("arith.ceildivsi", a, b),
            Operator::Modulo => {
                let quotient = self.index_op("arith.floordivsi", a, b)?;
                let whole = self.index_op("arith.muli", quotient, b)?;
                self.index_op("arith.subi", a, whole)
            }
        }
    }
}
