//! Types.

use super::Reader;
use super::attribute::Attribute;
use crate::ir::{Dtype, Type, dtype_named};
use crate::{Result, limits};

impl Reader<'_> {
    pub(super) fn read_type(&mut self) -> Result<Type> {
        let position = self.position();
        if self.eat_word("!ktdp.access_tile") {
            return self.tile_type();
        }
        if self.eat_word("!ktdp.tile_future") {
            return self.nested(Self::future_type);
        }
        if self.sees("!") {
            let name = self.name("!", "a type")?;
            let alias = self.type_aliases.get(name).cloned();
            return self
                .unfold(position, alias.ok_or_else(|| position.unsupported(format!("the type !{name}")))?);
        }
        if self.eat_word("tensor") {
            self.expect("<")?;
            let ty = Type::Tensor(self.static_shape("a tensor")?, self.element()?);
            return self.expect(">").map(|()| ty);
        }
        if !self.eat_word("memref") {
            return self.element().map(Type::Scalar);
        }
        self.expect("<")?;
        let ty = Type::View(self.extents()?, self.element()?);
        // The op that makes a view gives its layout and its memory space.
        if self.eat(",") { self.skip_to(">") } else { self.expect(">") }.map(|()| ty)
    }

    pub(super) fn tensor_type(&mut self) -> Result<Type> {
        let (position, ty) = (self.position(), self.read_type()?);
        position.require(ty.is_tensor(), || format!("expected a tensor type, and found {ty}")).map(|()| ty)
    }

    /// What follows an arrow: one type, or a list in parentheses.
    pub(super) fn result_types(&mut self) -> Result<Vec<Type>> {
        if self.sees("(") { self.list("()", Self::read_type) } else { Ok(vec![self.read_type()?]) }
    }

    /// The name of the type may be left out.
    pub(super) fn tile_type(&mut self) -> Result<Type> {
        if self.sees("!") {
            return self.read_type();
        }
        self.expect("<")?;
        let is_wrapped = self.eat_word("tensor") && self.eat("<");
        let (shape, position, element) =
            (self.static_shape("an access tile")?, self.position(), self.element()?);
        position
            .require(element == Dtype::Index, || format!("a tile's elements are index, not {element}"))?;
        (0..=usize::from(is_wrapped)).try_for_each(|_| self.expect(">")).map(|()| Type::Tile(shape))
    }

    /// The name of the type may be left out.
    pub(super) fn future_type(&mut self) -> Result<Type> {
        if self.sees("!") {
            return self.read_type();
        }
        self.expect("<")?;
        let position = self.position();
        let partials =
            if self.sees("(") { self.list("()", Self::tensor_type)? } else { vec![self.tensor_type()?] };
        let [partial] =
            partials.try_into().map_err(|_| position.unsupported("a future of several tensors"))?;
        self.expect(",")?;
        if self.eat_word("groups") {
            self.expect("=")?;
        }
        let position = self.position();
        match self.attribute()? {
            Attribute::Set(groups) if (groups.dimensions, groups.symbols) == (1, 0) => {
                self.expect(">").map(|()| Type::Future(Box::new(partial), groups))
            }
            _ => Err(position.invalid("the groups must be an affine_set over (g)")),
        }
    }

    /// The rest of the tensor type that describes an argument.
    pub(super) fn array_type(&mut self) -> Result<Type> {
        let position = self.position();
        let shape: Option<Vec<_>> = self.extents()?.into_iter().collect();
        let fits = |shape: &Vec<usize>| {
            shape
                .iter()
                .try_fold(1, |size: usize, &it| size.checked_mul(it.max(1)))
                .is_some_and(|size| size >> 40 == 0)
        };
        let shape = shape
            .filter(fits)
            .ok_or_else(|| position.invalid("an array needs a static shape that fits HBM"))?;
        let ty = Type::Tensor(shape, self.element()?);
        self.expect(">").map(|()| ty)
    }

    fn element(&mut self) -> Result<Dtype> {
        let (position, name) = (self.position(), self.word("a type")?);
        dtype_named(name).ok_or_else(|| position.unsupported(format!("the type {name}")))
    }

    fn extents(&mut self) -> Result<Vec<Option<usize>>> {
        let (position, mut extents) = (self.position(), Vec::new());
        while self.sees("?") || self.sees_digit() {
            extents.push(if self.eat("?") { None } else { Some(self.count()?) });
            position.require(extents.len() <= limits::RANK, || {
                format!("the rank is past the limit of {}", limits::RANK)
            })?;
            self.expect("x")?;
        }
        Ok(extents)
    }

    fn static_shape(&mut self, of: &str) -> Result<Vec<usize>> {
        let position = self.position();
        let shape: Option<Vec<_>> = self.extents()?.into_iter().collect();
        let shape = shape.ok_or_else(|| position.unsupported(format!("{of} with a dynamic extent")))?;
        if shape.contains(&0) {
            return Err(position.unsupported(format!("{of} with no elements")));
        }
        let elements = shape.iter().fold(1, |elements: usize, &extent| elements.saturating_mul(extent));
        position.require(elements <= limits::ELEMENTS, || {
            format!("{of} has more elements than the limit of {}", limits::ELEMENTS)
        })?;
        Ok(shape)
    }
}
