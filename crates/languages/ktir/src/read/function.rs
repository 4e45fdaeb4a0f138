//! The module and its functions.

use super::attribute::Attribute;
use super::{Context, Reader};
use crate::ir::{Binding, Block, Function, Module, Type, Value};
use crate::tensor::Tensor;
use crate::{Result, float, limits};

impl Reader<'_> {
    pub(super) fn module(mut self) -> Result<Module> {
        let mut functions = Vec::new();
        while !self.is_done() {
            if self.sees("#") || self.sees("!") {
                self.alias()?;
            } else {
                self.item(&mut functions)?;
            }
        }
        self.position().require(!functions.is_empty(), || "there is no func.func")?;
        let mut names = rustc_hash::FxHashSet::default();
        if let Some(function) = functions.iter().find(|it| !names.insert(&it.name)) {
            return Err(function.position.invalid(format!("@{} is defined twice", function.name)));
        }
        Ok(Module { functions })
    }

    fn item(&mut self, functions: &mut Vec<Function>) -> Result<()> {
        if !self.eat_word("module") && !self.eat_word("builtin.module") {
            functions.push(self.function()?);
            return Ok(());
        }
        if self.sees("@") {
            self.symbol()?;
        }
        if self.eat_word("attributes") {
            self.attributes()?;
        }
        self.expect("{")?;
        while !self.eat("}") {
            self.nested(|r| r.item(functions))?;
        }
        self.location().map(drop)
    }

    fn symbol(&mut self) -> Result<String> {
        let name = if self.sees("@\"") && self.eat("@") { self.string() } else { self.name("@", "a name") };
        name.map(str::to_owned)
    }

    fn function(&mut self) -> Result<Function> {
        let position = self.position();
        self.expect_word("func.func")?;
        _ = self.eat_word("public") || self.eat_word("private");
        let name = self.symbol()?;
        self.open(Context::Kernel)?;
        let bindings = self.list("()", Self::parameter)?;
        if self.eat("->") && !self.result_types()?.is_empty() {
            return Err(position.invalid(format!("@{name} has results, and a kernel has none")));
        }
        let grid = self.grid()?;
        self.expect("{")?;
        self.statements()?;
        if !self.eat_word("return") && !self.eat_word("func.return") && !self.sees("}") {
            return Err(self.expected("'return'"));
        }
        self.location()?;
        self.expect("}")?;
        let position = self.location()?.unwrap_or(position);
        let (body, mut values) = (self.close(Vec::new()), std::mem::take(&mut self.values));
        self.tile_elements.clear();
        count_uses(&body, &mut values);
        Ok(Function { name, position, grid, body, values, bindings })
    }

    fn parameter(&mut self) -> Result<Option<Binding>> {
        let (name, (), position) = (self.new_name()?, self.expect(":")?, self.position());
        let ty = self.read_type()?;
        let Type::Scalar(element) = ty else {
            return Err(position.invalid(format!("a kernel takes scalars and index pointers, not {ty}")));
        };
        let value = self.argument(Some(name), ty)?;
        let mut attributes = self.attributes()?;
        self.location()?;
        if let Some(Attribute::Text(name)) = attributes.take("ktdp.name").filter(|_| self.follows_locations) {
            self.values[value].name = name.to_owned();
        }
        Ok(match (attributes.take("ktdp.array"), attributes.take("ktdp.bits")) {
            (Some(Attribute::Type(Type::Tensor(shape, element))), _) => Some(Binding::Array(shape, element)),
            (_, Some(Attribute::Integer(bits))) if element.is_float() => {
                Some(Binding::Scalar(Tensor::float(element, float::from_bits(element, bits as u64))))
            }
            (_, Some(Attribute::Integer(bits))) => Some(Binding::Scalar(Tensor::integer(element.wrap(bits)))),
            _ => None,
        })
    }

    fn grid(&mut self) -> Result<[usize; 3]> {
        let mut grid = [1; 3];
        if !self.eat_word("attributes") {
            return Ok(grid);
        }
        let position = self.position();
        let mut attributes = self.attributes()?;
        if let Some(extents) = attributes.optional("grid", "a list of integers", Attribute::integers)? {
            position.require(
                (1..=3).contains(&extents.len()) && extents.iter().all(|&it| it > 0),
                || "a grid has one to three positive extents",
            )?;
            let cores = extents.iter().fold(1, |cores: usize, &extent| cores.saturating_mul(extent as usize));
            position.require(cores <= limits::CORES, || {
                format!("the grid has more cores than the limit of {}", limits::CORES)
            })?;
            grid.iter_mut().zip(extents).for_each(|(own, extent)| *own = extent as usize);
        }
        attributes.take("noinline");
        attributes.finish().map(|()| grid)
    }
}

fn count_uses(block: &Block, values: &mut [Value]) {
    let used = || block.ops.iter().flat_map(|op| &op.operands).chain(&block.yields);
    block.ops.iter().flat_map(|op| op.blocks()).for_each(|inner| count_uses(inner, values));
    let own: rustc_hash::FxHashSet<_> = block.ops.iter().flat_map(|op| &op.results).collect();
    used().for_each(|&value| values[value].uses += 1);
    for value in used().filter(|value| own.contains(value)) {
        values[*value].dies_at_use = values[*value].uses == 1;
    }
}
