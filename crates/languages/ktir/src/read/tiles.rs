//! Access tiles, direct and indirect.

use super::affine::Variables;
use super::attribute::{Attribute, Attributes};
use super::{Parsed, Reader};
use crate::ir::{AffineMap, Expr, IntegerSet, Kind, Operator, Points, Subscript, Tile, Type, ValueId};
use crate::{Result, limits};

pub fn direct(r: &mut Reader) -> Result<Parsed> {
    let (view, mut variables) = (r.operand()?, Variables::capturing(Vec::new()));
    let written = r.list("[]", |r| r.expression(&mut variables))?;
    let mut attributes = r.tile_attributes()?;
    let captured = variables.captured.unwrap_or_default();
    let results = match attributes.optional("base_map", "an affine_map", Attribute::map)? {
        Some(map) => {
            r.check(
                map.dimensions + map.symbols == written.len(),
                || "needs a subscript for each variable of base_map",
            )?;
            let compose = |expr: &Expr| {
                let composed = expr.substitute(&|index| written[index].clone());
                r.check(
                    composed.operators() <= 2 * limits::AFFINE_OPERATORS,
                    || "has too many operators in base_map and its subscripts",
                )?;
                Ok(composed)
            };
            map.results.iter().map(compose).collect::<Result<_>>()?
        }
        None => written.into(),
    };
    let origin = AffineMap { dimensions: captured.len(), symbols: 0, results };
    let ty = r
        .expect(":")
        .and_then(|()| r.types_of(&[view]))
        .and_then(|()| r.expect("->"))
        .and_then(|()| r.tile_type())?;
    r.build_direct(origin, attributes, [vec![view], captured].concat(), ty)
}

pub fn indirect(r: &mut Reader) -> Result<Parsed> {
    r.expect_word("intermediate_variables")?;
    let declared = r.list("()", |r| {
        let (position, name) = (r.position(), r.name("%", "a variable")?);
        let is_new = r.scopes.iter().all(|scope| !scope.names.contains_key(name));
        position.require(is_new, || format!("%{name} is defined twice")).map(|()| name)
    })?;
    let (count, mut variables, mut views) =
        (declared.len(), Variables::capturing(declared), vec![r.operand()?]);
    let subscripts = r.list("[]", |r| {
        if !r.eat_word("ind") {
            return r.expression(&mut variables).map(Subscript::Direct);
        }
        views.push(r.expect("(").and_then(|()| r.operand())?);
        let inner = r.list("[]", |r| r.expression(&mut variables))?;
        r.expect(")").map(|()| Subscript::Indirect(inner))
    })?;
    let attributes = r.tile_attributes()?;
    let ty = r
        .expect(":")
        .and_then(|()| r.types_of(&views))
        .and_then(|()| r.expect("->"))
        .and_then(|()| r.tile_type())?;
    views.extend(variables.captured.unwrap_or_default());
    r.build_indirect(subscripts, count, attributes, views, ty)
}

impl<'a> Reader<'a> {
    fn tile_attributes(&mut self) -> Result<Attributes<'a>> {
        if self.sees_word("symbols") {
            return Err(self.position().unsupported("an access tile with symbols"));
        }
        self.attributes()
    }

    /// The attributes `PREFIX_set` and `PREFIX_order`, which must be the last ones.
    fn set_and_order(&self, mut attributes: Attributes, prefix: &str) -> Result<(IntegerSet, AffineMap)> {
        let set = attributes.required(&format!("{prefix}_set"), "an affine_set", Attribute::set)?;
        let order = attributes.optional(&format!("{prefix}_order"), "an affine_map", Attribute::map)?;
        let order = order.unwrap_or_else(|| AffineMap::identity(set.dimensions));
        if set.symbols + order.symbols > 0 {
            return Err(self.at.unsupported("an access tile with symbols"));
        }
        self.check(order.dimensions == set.dimensions, || {
            format!("needs a {prefix}_order of the rank of its set")
        })?;
        attributes.finish().map(|()| (set, order))
    }

    pub(super) fn build_direct(
        &mut self,
        origin: AffineMap,
        attributes: Attributes,
        operands: Vec<ValueId>,
        ty: Type,
    ) -> Result<Parsed> {
        let (set, order) = self.set_and_order(attributes, "access_tile")?;
        self.check(order.results.len() == origin.results.len(), || {
            format!(
                "has {} subscripts, and a set and order of rank {}",
                origin.results.len(),
                order.results.len()
            )
        })?;
        let subscript = |(start, offset): (&Expr, &Expr)| {
            let start = start.substitute(&|captured| Expr::Variable(set.dimensions + captured));
            Subscript::Direct(Expr::binary(Operator::Add, start, offset.clone()))
        };
        let subscripts = origin.results.iter().zip(order.results.iter()).map(subscript).collect();
        let points = self.points(&set, &AffineMap::identity(set.dimensions), &ty)?;
        self.build_tile(Tile { set, order, origin: Some(origin), subscripts, points }, operands, ty)
    }

    pub(super) fn build_indirect(
        &mut self,
        subscripts: Vec<Subscript>,
        variables: usize,
        attributes: Attributes,
        operands: Vec<ValueId>,
        ty: Type,
    ) -> Result<Parsed> {
        let (set, order) = self.set_and_order(attributes, "variables_space")?;
        self.check(set.dimensions == variables, || {
            format!("has {variables} variables, and a set of rank {}", set.dimensions)
        })?;
        let reads = subscripts.iter().filter_map(Subscript::as_indirect);
        for (inner, &view) in reads.zip(&operands[1..]) {
            let ty = self.ty(view);
            self.check(ty.is_view() && !ty.element().is_float() && ty.rank() == inner.len(), || {
                format!("cannot read an index from a {ty} with {} subscripts", inner.len())
            })?;
        }
        let points = self.points(&set, &order, &ty)?;
        self.build_tile(Tile { set, order, origin: None, subscripts, points }, operands, ty)
    }

    fn points(&mut self, set: &IntegerSet, order: &AffineMap, ty: &Type) -> Result<Points> {
        self.check(matches!(ty, Type::Tile(_)), || format!("gives an access tile, not {ty}"))?;
        let points = Points::of(set, order, ty.shape(), &mut self.points_left);
        let points =
            points.map_err(|cause| self.at.invalid(format!("the tile's set cannot be used: {cause}")))?;
        self.check(points.count() == ty.elements(), || {
            format!("has a set of {} points for the {} elements of {ty}", points.count(), ty.elements())
        })?;
        Ok(points)
    }

    fn build_tile(&mut self, tile: Tile, operands: Vec<ValueId>, ty: Type) -> Result<Parsed> {
        let view = self.ty(operands[0]).clone();
        self.check(view.is_view() && view.rank() == tile.subscripts.len(), || {
            format!("has {} subscripts for a {view}", tile.subscripts.len())
        })?;
        let results = self.emit(Kind::Tile(Box::new(tile)), operands, vec![ty])?;
        self.tile_elements.insert(results[0], view.element());
        Ok(results)
    }
}
