//! Parses and verifies KTIR in one pass. Whatever it does not understand is an error with its place.
//!
//! Standard ops have their custom syntax. `ktdp` ops have that, or the generic one that [`crate::print`] writes.

mod affine;
pub(crate) mod arith;
mod attribute;
mod block;
mod cursor;
mod detect;
mod function;
mod generic;
pub(crate) mod inter_tile;
pub(crate) mod linalg;
pub(crate) mod loops;
pub(crate) mod memory;
pub(crate) mod scf;
pub(crate) mod structured;
pub(crate) mod tensor;
pub(crate) mod tiles;
mod types;

use std::ops::{Deref, DerefMut};

use rustc_hash::FxHashMap;

use self::attribute::Attribute;
use self::cursor::Cursor;
pub use self::detect::{has_custom_syntax, is_ktir};
use crate::ir::{Block, Dtype, Kind, Module, Op, Type, Value, ValueId};
use crate::ops::{self, Definition};
use crate::{Position, Result, limits};

/// The results of what was read.
pub(crate) type Parsed = Vec<ValueId>;

pub(crate) struct Reader<'a> {
    cursor: Cursor<'a>,
    /// Each with the bytes of text that it stands for.
    aliases: FxHashMap<&'a str, (Attribute<'a>, usize)>,
    type_aliases: FxHashMap<&'a str, (Type, usize)>,
    aliased_bytes: usize,
    /// The values of the function so far.
    values: Vec<Value>,
    /// For each tile, the element type of its view.
    tile_elements: FxHashMap<ValueId, Dtype>,
    /// The open blocks, outermost first.
    scopes: Vec<Scope<'a>>,
    /// The op that is being read, and its place.
    definition: &'static Definition,
    at: Position,
    depth: usize,
    points_left: usize,
    follows_locations: bool,
}

struct Scope<'a> {
    block: Block,
    names: FxHashMap<&'a str, Vec<ValueId>>,
    context: Context,
}

/// What surrounds a block, which limits the ops in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Context {
    /// Only loops and conditions.
    Kernel,
    InterTile,
    /// The body of a structured op with so many loops.
    Scalars(usize),
}

/// Reads a file as its author wrote it: errors are placed in this text.
pub fn read(text: &str) -> Result<Module> {
    Reader::new(text, false)?.module()
}

/// Reads what MLIR printed: each op is placed by its `loc("FILE":LINE:COLUMN)`.
pub fn read_located(text: &str) -> Result<Module> {
    Reader::new(text, true)?.module()
}

impl<'a> Deref for Reader<'a> {
    type Target = Cursor<'a>;

    fn deref(&self) -> &Cursor<'a> {
        &self.cursor
    }
}

impl DerefMut for Reader<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.cursor
    }
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, follows_locations: bool) -> Result<Self> {
        let at = Position { line: 1, column: 1 };
        at.require(text.len() <= limits::TEXT_BYTES, || {
            format!("the text is longer than the limit of {} MiB", limits::TEXT_BYTES >> 20)
        })?;
        Ok(Self {
            cursor: Cursor::new(text),
            aliases: FxHashMap::default(),
            type_aliases: FxHashMap::default(),
            aliased_bytes: 0,
            values: Vec::new(),
            tile_elements: FxHashMap::default(),
            scopes: Vec::new(),
            definition: &ops::OPS[0],
            at,
            depth: 0,
            points_left: limits::LISTED_POINTS,
            follows_locations,
        })
    }

    fn check_nesting(&self, depth: usize) -> Result<()> {
        let message = || format!("nesting is deeper than the limit of {}", limits::NESTING);
        self.position().require(depth <= limits::NESTING, message)
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        self.check_nesting(self.depth + self.scopes.len())?;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// One or more items, with commas between them.
    fn commas<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items in `brackets`, such as `"[]"`.
    fn list<T>(&mut self, brackets: &str, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let (open, close) = brackets.split_at(1);
        self.expect(open)?;
        let items = if self.sees(close) { Vec::new() } else { self.commas(item)? };
        self.expect(close).map(|()| items)
    }

    /// A rule of the op that is being read. The message follows its name.
    fn check<M: std::fmt::Display>(&self, holds: bool, message: impl FnOnce() -> M) -> Result<()> {
        self.at.require(holds, || format!("{} {}", self.definition.name, message()))
    }

    fn ty(&self, value: ValueId) -> &Type {
        &self.values[value].ty
    }

    fn types(&self, values: &[ValueId]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value).clone()).collect()
    }

    fn scope(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("ops are read inside a function")
    }

    fn new_value(&mut self, ty: Type) -> ValueId {
        ValueId::push(&mut self.values, Value { name: String::new(), ty, uses: 0, dies_at_use: false })
    }

    /// Adds the op that is being read to the open block.
    fn emit(&mut self, kind: Kind, operands: Vec<ValueId>, types: Vec<Type>) -> Result<Parsed> {
        if matches!(self.scope().context, Context::Scalars(_)) {
            use Kind::*;
            let is_scalar = matches!(kind, Constant(_) | Elementwise(_) | LoopIndex { .. } | Extract);
            if !is_scalar || types.iter().any(Type::is_tensor) {
                return Err(self.at.unsupported(format!("{} in a body of scalar ops", self.definition.name)));
            }
        }
        let results: Vec<_> = types.into_iter().map(|ty| self.new_value(ty)).collect();
        let op =
            Op { definition: self.definition, kind, operands, results: results.clone(), position: self.at };
        self.scope().block.ops.push(op);
        Ok(results)
    }

    /// Adds an op that is a part of the one that is being read.
    fn emit_part(&mut self, name: &str, kind: Kind, operands: Vec<ValueId>, ty: Type) -> Result<ValueId> {
        let part = ops::find(name).expect("the table has the op");
        let whole = std::mem::replace(&mut self.definition, part);
        let results = self.emit(kind, operands, vec![ty]);
        self.definition = whole;
        Ok(results?[0])
    }

    /// A use, such as `%x` or `%x#1`.
    fn operand(&mut self) -> Result<ValueId> {
        let position = self.position();
        let name = self.name("%", "a value")?;
        let index = if self.eat("#") { self.count()? } else { 0 };
        let values = self.scopes.iter().rev().find_map(|scope| scope.names.get(name));
        let values = values.ok_or_else(|| position.invalid(format!("%{name} is not defined here")))?;
        values.get(index).copied().ok_or_else(|| position.invalid(format!("%{name} has no result {index}")))
    }

    fn index_operand(&mut self) -> Result<ValueId> {
        let position = self.position();
        let value = self.operand()?;
        self.require_type(position, value, &Type::INDEX).map(|()| value)
    }

    fn require_type(&self, position: Position, value: ValueId, expected: &Type) -> Result<()> {
        let Value { name, ty, .. } = &self.values[value];
        position.require(ty == expected, || format!("%{name} has the type {ty}, not {expected}"))
    }

    /// Reads the types of `values`, which must be the ones that they have.
    fn types_of(&mut self, values: &[ValueId]) -> Result<()> {
        for (index, &value) in values.iter().enumerate() {
            if index > 0 {
                self.expect(",")?;
            }
            let (position, ty) = (self.position(), self.read_type()?);
            self.require_type(position, value, &ty)?;
        }
        Ok(())
    }

    /// Reads the end of most ops: attributes that mean nothing here, a colon and the types of `values`.
    fn colon_types(&mut self, values: &[ValueId]) -> Result<()> {
        self.skip_attributes()?;
        self.expect(":")?;
        self.types_of(values)
    }

    /// `%a, %b : A, B`
    fn typed_operands(&mut self) -> Result<Vec<ValueId>> {
        let values = self.commas(Self::operand)?;
        self.colon_types(&values).map(|()| values)
    }
}
