//! The `ktdp` ops in MLIR's generic syntax, with the attributes that `tablegen/KTDP.td` gives them.

use super::attribute::{Attribute, Attributes};
use super::{Parsed, Reader};
use crate::ir::{AffineMap, Block, Mixed, Slice, Space, Subscript, Type, ValueId, View};
use crate::print::{DYNAMIC, SUBVIEW};
use crate::{Result, limits, ops};

impl Reader<'_> {
    /// IRDL gives all values of a list one type, so views in a list are first cast to `!ktdp.view`.
    pub(super) fn erased_view(&mut self) -> Result<Parsed> {
        let values = self.typed_operands()?;
        self.at.require(values.len() == 1 && self.ty(values[0]).is_view(), || "only a view can be cast")?;
        self.expect_word("to").and_then(|()| self.expect_word("!ktdp.view")).map(|()| values)
    }

    pub(super) fn generic_terminator(&mut self) -> Result<Vec<ValueId>> {
        let yields = self.string().and_then(|_| self.list("()", Self::operand))?;
        self.signature()?;
        self.location().map(|_| yields)
    }

    /// `: (A, B) -> R`. The builders check the operands.
    fn signature(&mut self) -> Result<Vec<Type>> {
        self.expect(":").and_then(|()| self.expect("(")).and_then(|()| self.skip_to(")"))?;
        self.expect("->").and_then(|()| self.result_types())
    }

    pub(super) fn generic_op(&mut self) -> Result<Parsed> {
        let name = self.string()?;
        let definition = if name == SUBVIEW { ops::find("memref.subview") } else { ops::find(name) };
        let definition = definition.filter(|_| name.starts_with("ktdp."));
        self.definition =
            definition.ok_or_else(|| self.at.unsupported(format!("{name} in the generic syntax")))?;
        let operands = self.list("()", Self::operand)?;
        // The types in a region come from the signature, which follows it.
        let has_region = self.eat("(");
        let region = self.cursor;
        if has_region {
            self.skip_to(")")?;
        }
        let (mut attributes, types) = (self.attributes()?, self.signature()?);
        let count =
            |r: &Self, fits: bool| r.check(fits, || "has the wrong number of operands, results or regions");
        count(self, has_region == name.starts_with("ktdp.inter_tile"))?;
        let ty = match (name, &operands[..], &types[..]) {
            ("ktdp.get_compute_tile_id", [], _) => {
                return attributes.finish().and_then(|()| self.build_core_id(types));
            }
            ("ktdp.store", &[tensor, tile], []) => {
                return attributes.finish().and_then(|()| self.build_store(tensor, tile));
            }
            (_, _, [ty]) if !operands.is_empty() || has_region => ty.clone(),
            _ => return count(self, false).map(|()| Vec::new()),
        };
        let mut read_region = |r: &mut Self, read: &dyn Fn(&mut Self) -> Result<Block>, name| {
            let end = std::mem::replace(&mut r.cursor, region);
            let body = read(r)?;
            r.expect(")")?;
            r.cursor = end;
            attributes.required(name, "an affine_set", Attribute::set).map(|tiles| (tiles, body))
        };
        match (name, operands.len()) {
            ("ktdp.inter_tile_produce", 0) => {
                let (tiles, body) =
                    read_region(self, &|r| r.producer_region(&ty), "producer_tiles_per_group")?;
                attributes.finish().and_then(|()| self.build_produce(tiles, body, ty))
            }
            ("ktdp.inter_tile_reduce", 2) => {
                let (tiles, body) =
                    read_region(self, &|r| r.combiner_region(operands[0]), "consumer_tiles_per_group")?;
                attributes.finish().and_then(|()| self.build_reduce(tiles, body, operands, ty))
            }
            ("ktdp.load", 1) => attributes.finish().and_then(|()| self.build_load(operands[0], ty)),
            ("ktdp.construct_distributed_memory_view", _) => {
                attributes.finish().and_then(|()| self.build_distributed(operands, ty))
            }
            ("ktdp.construct_memory_view", _) => self.generic_view(attributes, operands, ty),
            (SUBVIEW, _) => {
                let [offsets, sizes, strides] =
                    self.lists(&mut attributes, ["offsets", "sizes", "strides"], &operands)?;
                count(self, offsets.len() == sizes.len() && strides.len() == sizes.len())?;
                attributes
                    .finish()
                    .and_then(|()| self.build_subview(Slice { offsets, sizes, strides }, operands, ty))
            }
            ("ktdp.construct_access_tile", _) => {
                let origin = attributes.required("base_map", "an affine_map", Attribute::map)?;
                self.integers(&operands[1..], origin.dimensions + origin.symbols)?;
                self.build_direct(origin, attributes, operands, ty)
            }
            ("ktdp.construct_indirect_access_tile", _) => self.generic_indirect(attributes, operands, ty),
            _ => count(self, false).map(|()| Vec::new()),
        }
    }

    fn integers(&self, values: &[ValueId], count: usize) -> Result<()> {
        self.check(values.len() == count, || {
            format!("needs {count} index operands, and has {}", values.len())
        })?;
        values.iter().try_for_each(|&value| self.require_type(self.at, value, &Type::INDEX))
    }

    /// Lists whose dynamic entries are the operands after the first.
    fn lists<const N: usize>(
        &self,
        attributes: &mut Attributes,
        names: [&str; N],
        operands: &[ValueId],
    ) -> Result<[Mixed; N]> {
        let mut lists = names.map(|_| Mixed::new());
        for (list, name) in lists.iter_mut().zip(names) {
            let entries = attributes.required(name, "an array of integers", Attribute::integers)?;
            *list = entries.into_iter().map(|entry| (entry != DYNAMIC).then_some(entry)).collect();
        }
        self.integers(&operands[1..], lists.iter().flatten().filter(|it| it.is_none()).count())
            .map(|()| lists)
    }

    fn generic_view(
        &mut self,
        mut attributes: Attributes,
        operands: Vec<ValueId>,
        ty: Type,
    ) -> Result<Parsed> {
        let [sizes, strides] = self.lists(&mut attributes, ["sizes", "strides"], &operands)?;
        self.integers(&operands[..1], 1)?;
        let coordinates = attributes.optional("coordinate_set", "an affine_set", Attribute::set)?;
        let core = attributes.optional("ct_id", "a core", |it| {
            usize::try_from(it.integer()?).ok().filter(|&id| id < limits::CORES)
        })?;
        let space =
            attributes.required("memory_space", "\"global\" or \"ct_local\"", |it| match it.text()? {
                "global" => Some(Space::Hbm),
                "ct_local" => Some(Space::Lx(core)),
                _ => None,
            })?;
        attributes
            .finish()
            .and_then(|()| self.build_view(View { sizes, strides, space, coordinates }, operands, ty))
    }

    fn generic_indirect(
        &mut self,
        mut attributes: Attributes,
        operands: Vec<ValueId>,
        ty: Type,
    ) -> Result<Parsed> {
        attributes.take("operandSegmentSizes");
        let maps =
            attributes.required("subscripts", "a list of affine maps", |it| it.list(Attribute::map))?;
        let reads = attributes.required("indirect", "an array of integers", Attribute::integers)?;
        let views = 1 + reads.iter().filter(|&&it| it != 0).count();
        let (variables, captured) = maps.first().map_or((0, 0), |map| (map.dimensions, map.symbols));
        let fits = |(map, &reads): (&AffineMap, &i64)| {
            (map.dimensions, map.symbols) == (variables, captured) && (reads != 0 || map.results.len() == 1)
        };
        self.check(
            maps.len() == reads.len() && maps.iter().zip(&reads).all(fits) && views <= operands.len(),
            || "has subscripts that do not fit its operands",
        )?;
        self.integers(&operands[views..], captured)?;
        let subscript = |(map, reads): (AffineMap, i64)| match reads {
            0 => Subscript::Direct(map.results[0].clone()),
            _ => Subscript::Indirect(map.results.to_vec()),
        };
        self.build_indirect(
            maps.into_iter().zip(reads).map(subscript).collect(),
            variables,
            attributes,
            operands,
            ty,
        )
    }
}
