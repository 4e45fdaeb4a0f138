//! The named `linalg` ops.

use super::attribute::Attribute;
use super::{Context, Parsed, Reader, arith};
use crate::Result;
use crate::ir::{AffineMap, Kind, Type, ValueId};
use crate::ops::{self, Scalar};

impl Reader<'_> {
    /// `ins(%a, %b : A, B)`, which may be left out.
    pub(super) fn operand_group(&mut self, keyword: &str) -> Result<Vec<ValueId>> {
        if !self.eat_word(keyword) {
            return Ok(Vec::new());
        }
        self.expect("(")?;
        let values = if self.sees(")") { Vec::new() } else { self.typed_operands()? };
        if let Some(&value) = values.iter().find(|&&value| !self.ty(value).is_data()) {
            return Err(self.at.unsupported(format!("{} on a {}", self.definition.name, self.ty(value))));
        }
        self.expect(")").map(|()| values)
    }

    /// The tensors in `outs(...)`, of which there is at least one.
    pub(super) fn outputs(&mut self) -> Result<Vec<ValueId>> {
        if !self.sees_word("outs") {
            return Err(self.expected("'outs'"));
        }
        let outputs = self.operand_group("outs")?;
        let are_tensors = !outputs.is_empty() && outputs.iter().all(|&output| self.ty(output).is_tensor());
        self.check(are_tensors, || "needs tensors as its outs").map(|()| outputs)
    }

    /// The arrow after an op, which can only repeat the types of its outputs.
    pub(super) fn repeated_results(&mut self, outputs: &[ValueId]) -> Result<()> {
        if !self.eat("->") {
            return Ok(());
        }
        let position = self.position();
        let types = if self.sees("(") { self.result_types()? } else { self.commas(Self::read_type)? };
        self.require_types(position, "the results are", &types, &self.types(outputs))
    }

    /// `name = [0, 2]`: distinct dimensions below `rank`.
    pub(super) fn dimensions(&mut self, name: &str, rank: usize) -> Result<Vec<usize>> {
        self.expect_word(name).and_then(|()| self.expect("="))?;
        let listed = self.list("[]", |r| r.count())?;
        let is_valid = |at: usize| listed[at] < rank && !listed[..at].contains(&listed[at]);
        self.check((0..listed.len()).all(is_valid), || {
            format!("needs distinct {name} entries below {rank}")
        })?;
        Ok(listed)
    }

    /// So many inputs and one output, after any attributes.
    fn inputs_and_output(&mut self, inputs: usize) -> Result<Vec<ValueId>> {
        self.skip_attributes()?;
        let (mut operands, outputs) = (self.operand_group("ins")?, self.outputs()?);
        self.check(operands.len() == inputs && outputs.len() == 1, || {
            format!("takes {inputs} ins and 1 outs")
        })?;
        operands.push(outputs[0]);
        Ok(operands)
    }

    /// An op that copies its input, of which `picked` gives the place of each dimension in the output.
    fn rearrange(&mut self, operands: Vec<ValueId>, picked: Vec<usize>) -> Result<Parsed> {
        self.repeated_results(&operands[1..])?;
        let ty = self.ty(operands[1]).clone();
        let (rank, scalar) = (ty.rank(), Type::Scalar(ty.element()));
        self.check(self.ty(operands[0]).element() == ty.element(), || "needs one element type")?;
        self.open(Context::Scalars(rank))?;
        let (value, _) = (self.argument(None, scalar.clone())?, self.argument(None, scalar)?);
        let body = self.close(vec![value]);
        let maps = vec![AffineMap::of_dimensions(rank, picked), AffineMap::identity(rank)];
        self.structured(operands, 1, maps, vec![false; rank], body, false)
    }
}

pub fn named(r: &mut Reader, floats: &str, integers: Option<&str>) -> Result<Parsed> {
    let operands = r.inputs_and_output(Scalar::named(floats).signature().arity())?;
    let (inputs, output) = operands.split_at(operands.len() - 1);
    r.repeated_results(output)?;
    let ty = r.ty(output[0]).clone();
    inputs.iter().try_for_each(|&input| r.require_type(r.at, input, &ty))?;
    let scalar = Scalar::named(integers.filter(|_| !ty.element().is_float()).unwrap_or(floats));
    let ty = arith::result_type(r, scalar, inputs, ty)?;
    r.emit(Kind::Elementwise(scalar), operands, vec![ty])
}

/// The op that a kind of `linalg.elementwise` is, on floats and on integers.
fn kind_of(kind: &str) -> Option<[Scalar; 2]> {
    let names = match kind {
        "add" => ["arith.addf", "arith.addi"],
        "sub" => ["arith.subf", "arith.subi"],
        "mul" | "square" => ["arith.mulf", "arith.muli"],
        "div" => ["arith.divf", "arith.divsi"],
        "max_signed" => ["arith.maximumf", "arith.maxsi"],
        "min_signed" => ["arith.minimumf", "arith.minsi"],
        "abs" => ["math.absf", "math.absi"],
        "div_unsigned" => ["arith.divui"; 2],
        "max_unsigned" => ["arith.maxui"; 2],
        "min_unsigned" => ["arith.minui"; 2],
        "negf" => ["arith.negf"; 2],
        "select" => ["arith.select"; 2],
        _ => return Scalar::find(&format!("math.{kind}")).map(|it| [it; 2]),
    };
    Some(names.map(Scalar::named))
}

/// `<add>`, or the older `kind=#linalg.elementwise_kind<add>`.
pub fn elementwise(r: &mut Reader) -> Result<Parsed> {
    if r.eat_word("kind") {
        r.expect("=").and_then(|()| r.expect("#")).and_then(|()| r.expect_word("linalg.elementwise_kind"))?;
    }
    r.expect("<")?;
    let (position, kind) = (r.position(), r.word("a kind")?);
    let [floats, integers] =
        kind_of(kind).ok_or_else(|| position.unsupported(format!("linalg.elementwise <{kind}>")))?;
    r.expect(">")?;
    let (position, stated) = (r.position(), indexing_maps(r)?);
    let picked = if kind == "square" { vec![0, 0] } else { Vec::from_iter(0..floats.signature().arity()) };
    let inputs = picked[picked.len() - 1] + 1;
    let operands = r.inputs_and_output(inputs)?;
    r.repeated_results(&operands[inputs..])?;
    let ty = r.ty(operands[inputs]).clone();
    let (scalar, rank) = (if ty.element().is_float() { floats } else { integers }, ty.rank());
    let Some(stated) = stated else {
        let used = Vec::from_iter(picked.iter().map(|&it| operands[it]));
        used[usize::from(kind == "select")..].iter().try_for_each(|&it| r.require_type(r.at, it, &ty))?;
        let ty = arith::result_type(r, scalar, &used, ty)?;
        // It costs what the named op costs, or else the scalar one.
        let named = ops::find(&format!("linalg.{}", kind.trim_end_matches("_signed")));
        r.definition = named.unwrap_or(scalar.definition());
        return r.emit(Kind::Elementwise(scalar), [&used[..], &operands[inputs..]].concat(), vec![ty]);
    };
    let maps =
        stated.list(Attribute::map).ok_or_else(|| position.invalid("expected a list of affine maps"))?;
    let types = r.scalars(&operands);
    let body = r.body_of_one_op(scalar, &types, rank, picked)?;
    r.structured(operands, inputs, maps, vec![false; rank], body, false)
}

fn indexing_maps<'a>(r: &mut Reader<'a>) -> Result<Option<Attribute<'a>>> {
    r.eat_word("indexing_maps").then(|| r.expect("=").and_then(|()| r.attribute())).transpose()
}

pub fn fill(r: &mut Reader) -> Result<Parsed> {
    let operands = r.inputs_and_output(1)?;
    r.rearrange(operands, Vec::new())
}

pub fn copy(r: &mut Reader) -> Result<Parsed> {
    let operands = r.inputs_and_output(1)?;
    let rank = r.ty(operands[1]).rank();
    r.rearrange(operands, (0..rank).collect())
}

pub fn broadcast(r: &mut Reader) -> Result<Parsed> {
    let operands = r.inputs_and_output(1)?;
    let rank = r.ty(operands[1]).rank();
    let added = r.dimensions("dimensions", rank)?;
    r.rearrange(operands, (0..rank).filter(|axis| !added.contains(axis)).collect())
}

pub fn transpose(r: &mut Reader) -> Result<Parsed> {
    let operands = r.inputs_and_output(1)?;
    let rank = r.ty(operands[1]).rank();
    let permutation = r.dimensions("permutation", rank)?;
    r.check(permutation.len() == rank, || format!("needs a permutation of {rank} dimensions"))?;
    let place = |axis| permutation.iter().position(|&it| it == axis);
    r.rearrange(operands, (0..rank).filter_map(place).collect())
}

pub fn matmul(r: &mut Reader) -> Result<Parsed> {
    product(r, 0)
}

pub fn batch_matmul(r: &mut Reader) -> Result<Parsed> {
    product(r, 1)
}

fn product(r: &mut Reader, batch: usize) -> Result<Parsed> {
    let position = r.position();
    let stated = indexing_maps(r)?;
    let mut operands = r.inputs_and_output(2)?;
    r.repeated_results(&operands[2..])?;
    r.check(operands.iter().all(|&it| r.ty(it).rank() == batch + 2), || format!("takes rank {}", batch + 2))?;
    if let Some(stated) = stated {
        let other = || position.unsupported("an indexing map that does more than transpose a factor");
        let maps = stated.list(Attribute::map).filter(|maps| maps.len() == 3).ok_or_else(other)?;
        for (index, [row, column]) in [[0, 2], [2, 1], [0, 1]].into_iter().enumerate() {
            let map = |a, b| AffineMap::of_dimensions(batch + 3, (0..batch).chain([batch + a, batch + b]));
            if index < 2 && maps[index] == map(column, row) {
                operands[index] = transposed(r, operands[index])?;
            } else if maps[index] != map(row, column) {
                return Err(other());
            }
        }
    }
    let [a, b, c] = [0, 1, 2].map(|it| r.ty(operands[it]).clone());
    let (outer, inner) = c.shape().split_at(batch);
    let depth = a.shape()[batch + 1];
    let fits = a.shape() == [outer, &[inner[0], depth]].concat()
        && b.shape() == [outer, &[depth, inner[1]]].concat();
    let widens = |it: &Type| {
        it.element() == c.element()
            || it.element().is_float() == c.element().is_float() && it.element().bits() < c.element().bits()
    };
    r.check(fits && widens(&a) && widens(&b), || format!("cannot multiply {a} and {b} into {c}"))?;
    r.emit(Kind::Matmul, operands, vec![c])
}

/// Swaps the last two dimensions.
fn transposed(r: &mut Reader, value: ValueId) -> Result<ValueId> {
    let (mut shape, element) = (r.ty(value).shape().to_vec(), r.ty(value).element());
    let (rank, mut picked) = (shape.len(), Vec::from_iter(0..shape.len()));
    shape.swap(rank - 2, rank - 1);
    picked.swap(rank - 2, rank - 1);
    let empty = r.emit_part("tensor.empty", Kind::Empty, Vec::new(), Type::Tensor(shape, element))?;
    let whole =
        std::mem::replace(&mut r.definition, ops::find("linalg.transpose").expect("the table has it"));
    let results = r.rearrange(vec![value, empty], picked);
    r.definition = whole;
    Ok(results?[0])
}
