//! The core's place in the grid, views, loads and stores.

use super::attribute::Attribute;
use super::{Parsed, Reader};
use crate::Result;
use crate::ir::{Kind, Slice, Type, ValueId, View};

pub fn core_id(r: &mut Reader) -> Result<Parsed> {
    let types = r.colon_types(&[]).and_then(|()| r.commas(Reader::read_type))?;
    r.build_core_id(types)
}

pub fn view(r: &mut Reader) -> Result<Parsed> {
    let mut operands = vec![r.index_operand()?];
    let mut list = |r: &mut Reader, name| {
        r.expect(",").and_then(|()| r.expect_word(name)).and_then(|()| r.expect(":"))?;
        r.mixed(&mut operands)
    };
    let (sizes, strides) = (list(r, "sizes")?, list(r, "strides")?);
    let mut attributes = r.attributes()?;
    let coordinates = attributes.optional("coordinate_set", "an affine_set", Attribute::set)?;
    let space = attributes.required("memory_space", "a #ktdp.memory_space", |it| match it {
        Attribute::Space(space) => Some(*space),
        _ => None,
    })?;
    let ty = attributes.finish().and_then(|()| r.expect(":")).and_then(|()| r.read_type())?;
    r.build_view(View { sizes, strides, space, coordinates }, operands, ty)
}

pub fn subview(r: &mut Reader) -> Result<Parsed> {
    let mut operands = vec![r.operand()?];
    let slice = r.slice(&mut operands)?;
    let ty = r.colon_types(&operands[..1]).and_then(|()| r.expect_word("to")).and_then(|()| r.read_type())?;
    r.build_subview(slice, operands, ty)
}

pub fn distributed(r: &mut Reader) -> Result<Parsed> {
    let partitions = r.expect("(").and_then(|()| r.typed_operands())?;
    let ty = r.expect(")").and_then(|()| r.colon_types(&[])).and_then(|()| r.read_type())?;
    r.build_distributed(partitions, ty)
}

pub fn load(r: &mut Reader) -> Result<Parsed> {
    let tile = r.operand()?;
    r.colon_types(&[]).and_then(|()| r.tile_type_of(tile))?;
    let ty = r.expect("->").and_then(|()| r.read_type())?;
    r.build_load(tile, ty)
}

pub fn store(r: &mut Reader) -> Result<Parsed> {
    let (tensor, (), tile) = (r.operand()?, r.expect(",")?, r.operand()?);
    r.colon_types(&[tensor]).and_then(|()| r.expect(",")).and_then(|()| r.tile_type_of(tile))?;
    r.build_store(tensor, tile)
}

impl Reader<'_> {
    fn tile_type_of(&mut self, tile: ValueId) -> Result<()> {
        let (position, ty) = (self.position(), self.tile_type()?);
        self.require_type(position, tile, &ty)
    }

    pub(super) fn build_core_id(&mut self, types: Vec<Type>) -> Result<Parsed> {
        let fits = (1..=3).contains(&types.len()) && types.iter().all(|ty| *ty == Type::INDEX);
        self.check(fits, || "gives one to three values of type index")?;
        self.emit(Kind::CoreId, Vec::new(), types)
    }

    pub(super) fn build_view(&mut self, view: View, operands: Vec<ValueId>, ty: Type) -> Result<Parsed> {
        let Type::View(extents, _) = &ty else {
            return Err(self.at.invalid(format!("a view is a memref, not {ty}")));
        };
        let (sizes, strides) = (view.sizes.len(), view.strides.len());
        self.check(sizes == extents.len() && strides == sizes, || {
            format!("has {sizes} sizes and {strides} strides for a {ty}")
        })?;
        for (&size, &extent) in view.sizes.iter().zip(extents) {
            let fits = size.is_none_or(|size| size >= 0 && extent.is_none_or(|extent| extent as i64 == size));
            self.check(fits, || format!("has the size {}, which does not fit {ty}", size.unwrap_or(0)))?;
        }
        if let Some(set) = &view.coordinates {
            self.check(set.dimensions == sizes, || {
                format!("has a coordinate_set of rank {} for a {ty}", set.dimensions)
            })?;
            let dynamic = view.sizes.iter().filter(|size| size.is_none()).count();
            self.check(set.symbols <= dynamic, || {
                format!(
                    "has a coordinate_set of {} symbols, and {dynamic} dynamic sizes to bind them",
                    set.symbols
                )
            })?;
        }
        self.emit(Kind::View(Box::new(view)), operands, vec![ty])
    }

    pub(super) fn build_subview(&mut self, slice: Slice, operands: Vec<ValueId>, ty: Type) -> Result<Parsed> {
        let source = self.ty(operands[0]);
        let is_alike =
            source.is_view() && source.element() == ty.element() && source.rank() == slice.sizes.len();
        self.check(is_alike && slice.kept(&ty).is_some(), || {
            format!("has sizes that do not make a {ty} of a {source}")
        })?;
        self.emit(Kind::Subview(slice), operands, vec![ty])
    }

    pub(super) fn build_distributed(&mut self, partitions: Vec<ValueId>, ty: Type) -> Result<Parsed> {
        self.check(!partitions.is_empty(), || "needs a partition")?;
        for part in self.types(&partitions) {
            let is_alike =
                part.is_view() && ty.is_view() && (part.rank(), part.element()) == (ty.rank(), ty.element());
            self.check(is_alike, || format!("needs one rank and element type, and has {part} for {ty}"))?;
        }
        self.emit(Kind::Distributed, partitions, vec![ty])
    }

    pub(super) fn build_load(&mut self, tile: ValueId, ty: Type) -> Result<Parsed> {
        self.check_transfer(tile, &ty)?;
        self.emit(Kind::Load, vec![tile], vec![ty])
    }

    pub(super) fn build_store(&mut self, tensor: ValueId, tile: ValueId) -> Result<Parsed> {
        self.check_transfer(tile, self.ty(tensor))?;
        self.emit(Kind::Store, vec![tensor, tile], Vec::new())
    }

    fn check_transfer(&self, tile: ValueId, tensor: &Type) -> Result<()> {
        let ty = self.ty(tile);
        self.check(tensor.is_tensor() && *ty == Type::Tile(tensor.shape().to_vec()), || {
            format!("needs a tensor of its tile's shape, and has {tensor} for {ty}")
        })?;
        let element = self.tile_elements.get(&tile).copied().unwrap_or(tensor.element());
        self.check(element == tensor.element(), || format!("has a {tensor} for a view of {element}"))
    }
}
