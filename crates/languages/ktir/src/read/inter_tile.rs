//! The ops by which cores exchange partial results.

use super::attribute::Attribute;
use super::{Context, Parsed, Reader};
use crate::Result;
use crate::ir::{Block, IntegerSet, Kind, Type, ValueId};

pub fn produce(r: &mut Reader) -> Result<Parsed> {
    let tiles = r.tiles_per_group("producer_tiles_per_group")?;
    r.skip_attributes()?;
    let (position, stated) =
        (r.position(), if r.eat(":") { Some(r.commas(Reader::read_type)?) } else { None });
    let ty = r.expect("->").and_then(|()| r.future_type())?;
    let partial = [r.partial_type(&ty)?];
    stated.map_or(Ok(()), |stated| r.require_types(position, "the partial is", &stated, &partial))?;
    let body = r.producer_region(&ty)?;
    r.build_produce(tiles, body, ty)
}

pub fn reduce(r: &mut Reader) -> Result<Parsed> {
    let ((), future, ()) = (r.expect("(")?, r.operand()?, r.expect(")")?);
    let tiles = r.tiles_per_group("consumer_tiles_per_group")?;
    r.expect(",")?;
    if r.sees_word("producer_dependency_per_consumer") {
        return Err(r.position().unsupported("per-tile synchronisation"));
    }
    let identities = r.operand_group("identity")?;
    r.check(identities.len() == 1, || "takes one identity")?;
    r.colon_types(&[])?;
    let (position, ty) = (r.position(), r.future_type()?);
    r.require_type(position, future, &ty)?;
    let result = r.expect("->").and_then(|()| r.read_type())?;
    let body = r.combiner_region(future)?;
    r.build_reduce(tiles, body, vec![future, identities[0]], result)
}

impl Reader<'_> {
    fn tiles_per_group(&mut self, name: &str) -> Result<IntegerSet> {
        self.expect_word(name).and_then(|()| self.expect("="))?;
        let position = self.position();
        Attribute::set(&self.attribute()?)
            .ok_or_else(|| position.invalid(format!("{name} must be an affine_set")))
    }

    fn partial_type(&self, future: &Type) -> Result<Type> {
        match future {
            Type::Future(partial, _) => Ok((**partial).clone()),
            _ => Err(self
                .at
                .invalid(format!("{} needs a !ktdp.tile_future, not {future}", self.definition.name))),
        }
    }

    pub(super) fn producer_region(&mut self, future: &Type) -> Result<Block> {
        self.region(Context::InterTile, &[Type::INDEX], "ktdp.yield_partial", &[self.partial_type(future)?])
    }

    pub(super) fn combiner_region(&mut self, future: ValueId) -> Result<Block> {
        let types = vec![self.partial_type(self.ty(future))?; 2];
        self.region(Context::InterTile, &types, "ktdp.yield_reduced", &types[..1])
    }

    fn check_inter_tile(&mut self, tiles: &IntegerSet) -> Result<()> {
        let is_outside = self.scope().context == Context::Kernel;
        self.check(is_outside, || "cannot be in the region of another inter-tile op")?;
        self.check(tiles.dimensions == 1 && tiles.symbols <= 1, || "needs a set of tiles over (core)[group]")
    }

    pub(super) fn build_produce(&mut self, tiles: IntegerSet, body: Block, ty: Type) -> Result<Parsed> {
        self.check_inter_tile(&tiles)?;
        self.emit(Kind::Produce(tiles, body), Vec::new(), vec![ty])
    }

    pub(super) fn build_reduce(
        &mut self,
        tiles: IntegerSet,
        body: Block,
        operands: Vec<ValueId>,
        ty: Type,
    ) -> Result<Parsed> {
        self.check_inter_tile(&tiles)?;
        let partial = self.partial_type(self.ty(operands[0]))?;
        self.require_type(self.at, operands[1], &partial)?;
        self.check(
            ty.is_tensor() && (ty.elements(), ty.element()) == (partial.elements(), partial.element()),
            || format!("cannot make a {ty} of a {partial}"),
        )?;
        self.emit(Kind::Reduce(tiles, body), operands, vec![ty])
    }
}
