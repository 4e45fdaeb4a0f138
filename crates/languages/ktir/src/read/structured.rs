//! The ops that have a body of scalar ops.

use super::attribute::Attribute;
use super::block::Name;
use super::{Context, Parsed, Reader, arith};
use crate::ir::{AffineMap, Block, Expr, Kind, Structured, Type, ValueId};
use crate::ops::{Scalar, Signature};
use crate::{Result, limits};

pub fn generic(r: &mut Reader) -> Result<Parsed> {
    let position = r.position();
    let Attribute::Dictionary(attributes) = r.attribute()? else {
        return Err(position.invalid("expected indexing_maps and iterator_types in braces"));
    };
    let mut attributes = (*attributes).clone();
    let maps = attributes.required("indexing_maps", "a list of affine maps", |it| it.list(Attribute::map))?;
    let reduces =
        attributes.required("iterator_types", "a list of \"parallel\" and \"reduction\"", |it| {
            it.list(|kind| {
                kind.text().filter(|it| ["parallel", "reduction"].contains(it)).map(|it| it == "reduction")
            })
        })?;
    attributes.take("doc");
    attributes.finish()?;
    let (inputs, outputs) = (r.operand_group("ins")?, r.outputs()?);
    if r.eat_word("attrs") {
        r.expect("=").and_then(|()| r.skip_attributes())?;
    }
    let operands = [&inputs[..], &outputs].concat();
    let body = r.region(
        Context::Scalars(reduces.len()),
        &r.scalars(&operands),
        "linalg.yield",
        &r.scalars(&outputs),
    )?;
    r.repeated_results(&outputs)?;
    r.structured(operands, inputs.len(), maps, reduces, body, false)
}

pub fn map(r: &mut Reader) -> Result<Parsed> {
    let short = short_body(r)?;
    let (inputs, outputs) = (r.operand_group("ins")?, r.outputs()?);
    r.check(outputs.len() == 1, || "takes 1 outs")?;
    let (operands, rank) = ([&inputs[..], &outputs].concat(), r.ty(outputs[0]).rank());
    let types = r.scalars(&operands);
    let body = match short {
        Some(scalar) => r.body_of_one_op(scalar, &types, rank, (0..inputs.len()).collect())?,
        None => {
            // Older files leave out the argument for the output.
            let start = r.cursor;
            let names = r.parameters(&types).or_else(|_| {
                r.cursor = start;
                r.parameters(&types[..inputs.len()])
            })?;
            r.body_with(&names, &types, rank, 1)?
        }
    };
    let maps = vec![AffineMap::identity(rank); operands.len()];
    r.structured(operands, inputs.len(), maps, vec![false; rank], body, false)
}

pub fn reduce(r: &mut Reader) -> Result<Parsed> {
    let short = short_body(r)?;
    let (inputs, outputs) = (r.operand_group("ins")?, r.outputs()?);
    r.check(inputs.len() == outputs.len(), || "takes as many ins as outs")?;
    let (operands, rank) = ([&inputs[..], &outputs].concat(), r.ty(inputs[0]).rank());
    let (dimensions, types) = (r.dimensions("dimensions", rank)?, r.scalars(&operands));
    r.skip_attributes()?;
    let body = match short {
        Some(scalar) => r
            .check(inputs.len() == 1, || "in its short form takes 1 ins")
            .and_then(|()| r.body_of_one_op(scalar, &types, rank, vec![0, 1]))?,
        None => r.parameters(&types).and_then(|names| r.body_with(&names, &types, rank, outputs.len()))?,
    };
    // `total + x * x` is a sum of terms, and folding halves with it would square the partial sums.
    let has_term = match (&body.arguments[..], body.ops.last()) {
        (&[x, total], Some(last))
            if matches!(last.kind, Kind::Elementwise(_)) && last.operands.len() == 2 =>
        {
            let is_own = |op: &crate::ir::Op| !op.operands.contains(&total);
            last.operands.contains(&total)
                && !last.operands.contains(&x)
                && body.ops.iter().rev().skip(1).all(is_own)
        }
        _ => false,
    };
    let is_combiner = r.scalars(&inputs) == r.scalars(&outputs) && !has_term;
    let kept = AffineMap::of_dimensions(rank, (0..rank).filter(|axis| !dimensions.contains(axis)));
    let maps = [vec![AffineMap::identity(rank); inputs.len()], vec![kept; outputs.len()]].concat();
    let reduces = (0..rank).map(|axis| dimensions.contains(&axis)).collect();
    let is_combiner = is_combiner && body.ops.iter().all(|op| !matches!(op.kind, Kind::LoopIndex { .. }));
    r.structured(operands, inputs.len(), maps, reduces, body, is_combiner)
}

pub fn generate(r: &mut Reader) -> Result<Parsed> {
    // The type follows the body, and gives the types in it.
    r.expect("{")?;
    let start = r.cursor;
    let ty = r.skip_to("}").and_then(|()| r.colon_types(&[])).and_then(|()| r.tensor_type())?;
    let end = std::mem::replace(&mut r.cursor, start);
    let (rank, scalar) = (ty.rank(), Type::Scalar(ty.element()));
    let empty = r.emit_part("tensor.empty", Kind::Empty, Vec::new(), ty)?;
    r.open(Context::Scalars(rank))?;
    r.argument(None, scalar.clone())?;
    for (dimension, name) in r.label(&vec![Type::INDEX; rank])?.into_iter().enumerate() {
        let index =
            r.emit_part("linalg.index", Kind::LoopIndex { dimension, dense: true }, Vec::new(), Type::INDEX)?;
        r.define(name, vec![index])?;
    }
    let yields = r.body("tensor.yield", &[scalar])?;
    let body = r.close(yields);
    r.cursor = end;
    r.structured(vec![empty], 0, vec![AffineMap::identity(rank)], vec![false; rank], body, false)
}

pub fn index(r: &mut Reader) -> Result<Parsed> {
    let dimension = r.count()?;
    let ty = r.colon_types(&[]).and_then(|()| r.read_type())?;
    let is_inside = matches!(r.scope().context, Context::Scalars(loops) if dimension < loops);
    r.check(is_inside && ty == Type::INDEX, || "must give the index of a loop of the op around it")?;
    r.emit(Kind::LoopIndex { dimension, dense: false }, Vec::new(), vec![ty])
}

/// `{ arith.addf }`
fn short_body(r: &mut Reader) -> Result<Option<Scalar>> {
    if !r.eat("{") {
        return Ok(None);
    }
    let (position, name) = (r.position(), r.word("an operation")?);
    let scalar = Scalar::find(name).filter(|it| it.signature().predicates().is_empty());
    let scalar = scalar.ok_or_else(|| position.unsupported(format!("{name} as a whole body")))?;
    let mut attributes = r.attributes()?;
    _ = (attributes.take("fastmath"), attributes.take("overflowFlags"));
    attributes.finish().and_then(|()| r.expect("}")).map(|()| Some(scalar))
}

impl<'a> Reader<'a> {
    pub(super) fn scalars(&self, values: &[ValueId]) -> Vec<Type> {
        values.iter().map(|&value| Type::Scalar(self.ty(value).element())).collect()
    }

    /// A body whose arguments were named before its brace. It gives the last `results` of `types`.
    fn body_with(
        &mut self,
        names: &[Name<'a>],
        types: &[Type],
        loops: usize,
        results: usize,
    ) -> Result<Block> {
        self.expect("{").and_then(|()| self.open(Context::Scalars(loops)))?;
        for (index, ty) in types.iter().enumerate() {
            self.argument(names.get(index).copied(), ty.clone())?;
        }
        let yields = self.body("linalg.yield", &types[types.len() - results..])?;
        Ok(self.close(yields))
    }

    pub(super) fn body_of_one_op(
        &mut self,
        scalar: Scalar,
        types: &[Type],
        loops: usize,
        picked: Vec<usize>,
    ) -> Result<Block> {
        self.open(Context::Scalars(loops))?;
        let arguments = types.iter().map(|ty| self.argument(None, ty.clone())).collect::<Result<Vec<_>>>()?;
        let operands: Vec<_> = picked.into_iter().map(|index| arguments[index]).collect();
        let output = types[types.len() - 1].clone();
        let is_cast = matches!(scalar.signature(), Signature::Cast(_));
        let target = operands.last().filter(|_| !is_cast).map_or(&output, |&last| self.ty(last)).clone();
        let ty = arith::result_type(self, scalar, &operands, target)?;
        self.check(ty == output, || format!("needs {output}, and {} gives {ty}", scalar.name()))?;
        let result = self.emit_part(scalar.name(), Kind::Elementwise(scalar), operands, ty)?;
        Ok(self.close(vec![result]))
    }

    /// Checks the maps against the operands, and adds the op.
    pub(super) fn structured(
        &mut self,
        operands: Vec<ValueId>,
        inputs: usize,
        maps: Vec<AffineMap>,
        reduces: Vec<bool>,
        body: Block,
        is_combiner: bool,
    ) -> Result<Parsed> {
        let (types, loops) = (self.types(&operands), reduces.len());
        self.check(maps.len() == types.len(), || {
            format!("has {} maps for {} operands", maps.len(), types.len())
        })?;
        for (map, ty) in maps.iter().zip(&types) {
            self.check((map.dimensions, map.symbols, map.results.len()) == (loops, 0, ty.rank()), || {
                format!("with {loops} loops cannot index a {ty} by {map}")
            })?;
        }
        let subscripts = || maps.iter().zip(&types).flat_map(|(map, ty)| map.results.iter().zip(ty.shape()));
        let extent =
            |it| subscripts().find(|(expr, _)| **expr == Expr::Variable(it)).map(|(_, extent)| *extent);
        let extents: Option<Vec<_>> = (0..loops).map(extent).collect();
        self.check(extents.is_some(), || "has a loop that no operand gives the extent of")?;
        let extents = extents.unwrap_or_default();
        let points = extents.iter().fold(1, |points: usize, &extent| points.saturating_mul(extent));
        self.check(points <= limits::ELEMENTS && loops <= limits::RANK, || {
            format!("is past the limit of {} iterations or {} loops", limits::ELEMENTS, limits::RANK)
        })?;
        for (expr, &extent) in subscripts() {
            let fits = match expr.as_variable() {
                Some(dimension) => extents[dimension] == extent,
                None => range(expr, &extents).is_some_and(|(least, most)| least >= 0 && most < extent as i64),
            };
            self.check(fits, || {
                let shapes: Vec<_> = types.iter().map(Type::to_string).collect();
                format!("has operands whose shapes do not agree: {}", shapes.join(", "))
            })?;
        }
        let parallel = reduces.iter().filter(|reduces| !**reduces).count();
        let is_plain = |picked: Vec<usize>| picked.len() == parallel && picked.iter().all(|&it| !reduces[it]);
        if !maps[inputs..].iter().all(|map| map.projection().is_some_and(is_plain)) {
            return Err(self.at.unsupported("an output map that is not a permutation of the parallel loops"));
        }
        let op = Structured { inputs, maps, extents, reduces, body, is_combiner };
        self.emit(Kind::Structured(Box::new(op)), operands, types[inputs..].to_vec())
    }
}

/// Bounds of an expression over loops of these extents.
fn range(expr: &Expr, extents: &[usize]) -> Option<(i64, i64)> {
    use crate::ir::Operator::*;
    let (operator, pair) = match expr {
        Expr::Constant(value) => return Some((*value, *value)),
        Expr::Variable(index) => return Some((0, extents[*index] as i64 - 1)),
        Expr::Binary(operator, pair) => (operator, pair),
    };
    let ((a, b), (c, d)) = (range(&pair[0], extents)?, range(&pair[1], extents)?);
    Some(match operator {
        Add => (a.checked_add(c)?, b.checked_add(d)?),
        Multiply => {
            let corners = [a.checked_mul(c)?, a.checked_mul(d)?, b.checked_mul(c)?, b.checked_mul(d)?];
            (corners.into_iter().min()?, corners.into_iter().max()?)
        }
        Modulo if a.div_euclid(c) != b.div_euclid(c) => (0, c - 1),
        _ => (operator.apply(a, c), operator.apply(b, c)),
    })
}
