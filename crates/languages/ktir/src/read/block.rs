//! Blocks, and the statements in them.

use rustc_hash::FxHashMap;

use super::{Context, Parsed, Reader, Scope, arith, linalg};
use crate::ir::{Block, Type, ValueId};
use crate::ops::{self, Form};
use crate::{Position, Result, limits};

/// The name of a value that is being defined.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    text: &'a str,
    position: Position,
}

const TERMINATORS: [&str; 10] = [
    "return",
    "func.return",
    "scf.yield",
    "scf.reduce",
    "scf.reduce.return",
    "scf.forall.in_parallel",
    "linalg.yield",
    "tensor.yield",
    "ktdp.yield_partial",
    "ktdp.yield_reduced",
];

impl<'a> Reader<'a> {
    pub(super) fn new_name(&mut self) -> Result<Name<'a>> {
        let position = self.position();
        Ok(Name { text: self.name("%", "the name of a value")?, position })
    }

    pub(super) fn define(&mut self, name: Name<'a>, values: Vec<ValueId>) -> Result<()> {
        for &value in &values {
            if self.values[value].name.is_empty() {
                self.values[value].name = name.text.to_owned();
            }
        }
        let is_new = self.scope().names.insert(name.text, values).is_none();
        name.position.require(is_new, || format!("%{} is defined twice", name.text))
    }

    pub(super) fn open(&mut self, context: Context) -> Result<()> {
        self.check_nesting(self.scopes.len() + 1)?;
        let context = self.scopes.last().map_or(context, |outer| outer.context.max(context));
        self.scopes.push(Scope { block: Block::default(), names: FxHashMap::default(), context });
        Ok(())
    }

    /// Adds an argument to the open block.
    pub(super) fn argument(&mut self, name: Option<Name<'a>>, ty: Type) -> Result<ValueId> {
        self.position().require(self.scope().block.arguments.len() < limits::ARGUMENTS, || {
            format!("there are more arguments than the limit of {}", limits::ARGUMENTS)
        })?;
        let value = self.new_value(ty);
        self.scope().block.arguments.push(value);
        name.map_or(Ok(()), |name| self.define(name, vec![value])).map(|()| value)
    }

    pub(super) fn close(&mut self, yields: Vec<ValueId>) -> Block {
        Block { yields, ..self.scopes.pop().expect("a block is open").block }
    }

    /// `(%a: A, %b: B)`, which must have the `expected` types.
    pub(super) fn parameters(&mut self, expected: &[Type]) -> Result<Vec<Name<'a>>> {
        let position = self.position();
        let parameter = |r: &mut Self| {
            let (name, (), ty) = (r.new_name()?, r.expect(":")?, r.read_type()?);
            r.location().map(|_| (name, ty))
        };
        let found = if self.sees("(") { self.list("()", parameter)? } else { Vec::new() };
        let (names, types): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        self.require_types(position, "the block takes", &types, expected).map(|()| names)
    }

    /// `^bb0(%a: A):`, which a block with no arguments may leave out.
    pub(super) fn label(&mut self, expected: &[Type]) -> Result<Vec<Name<'a>>> {
        if expected.is_empty() && !self.sees("^") {
            return Ok(Vec::new());
        }
        self.name("^", "a block with its arguments, as in '^bb0(%x: f32):'")?;
        let names = self.parameters(expected)?;
        self.expect(":").map(|()| names)
    }

    pub(super) fn require_types(
        &self,
        at: Position,
        what: &str,
        found: &[Type],
        expected: &[Type],
    ) -> Result<()> {
        let text = |types: &[Type]| types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
        at.require(found == expected, || {
            format!("{what} ({}), and {} needs ({})", text(found), self.definition.name, text(expected))
        })
    }

    /// A whole region, whose block declares its own arguments.
    pub(super) fn region(
        &mut self,
        context: Context,
        takes: &[Type],
        end: &str,
        gives: &[Type],
    ) -> Result<Block> {
        self.expect("{")?;
        self.open(context)?;
        for (name, ty) in self.label(takes)?.into_iter().zip(takes) {
            self.argument(Some(name), ty.clone())?;
        }
        let yields = self.body(end, gives)?;
        Ok(self.close(yields))
    }

    /// The rest of the open block, to its `}`. Gives what the terminator `end` yields, which has the types `gives`.
    pub(super) fn body(&mut self, end: &str, gives: &[Type]) -> Result<Vec<ValueId>> {
        self.statements()?;
        let (position, mut yields) = (self.position(), Vec::new());
        if self.eat_word(end) || end == "return" && self.eat_word("func.return") {
            yields = if self.sees("%") { self.typed_operands()? } else { Vec::new() };
            self.location()?;
        } else if self.sees(&format!("\"{end}\"")) {
            yields = self.generic_terminator()?;
        } else if !gives.is_empty() || !self.sees("}") {
            return Err(self.expected(&format!("'{end}'")));
        }
        self.require_types(position, &format!("{end} gives"), &self.types(&yields), gives)?;
        self.expect("}").map(|()| yields)
    }

    /// Reads up to a terminator or the end of the block.
    pub(super) fn statements(&mut self) -> Result<()> {
        let (definition, at) = (self.definition, self.at);
        while !(self.sees("}")
            || self.sees("\"ktdp.yield_")
            || TERMINATORS.iter().any(|it| self.sees_word(it)))
        {
            self.statement()?;
        }
        (self.definition, self.at) = (definition, at);
        Ok(())
    }

    fn statement(&mut self) -> Result<()> {
        let mut names = Vec::new();
        if self.sees("%") {
            names = self.commas(|r| Ok((r.new_name()?, if r.eat(":") { r.count()? } else { 1 })))?;
            self.expect("=")?;
        }
        self.at = self.position();
        let first = self.scope().block.ops.len();
        let mut results = self.operation()?;
        if let Some(position) = self.location()? {
            self.scope().block.ops[first..].iter_mut().for_each(|op| op.position = position);
        }
        let named = names.iter().fold(0, |sum: usize, (_, count)| sum.saturating_add(*count));
        self.check(names.is_empty() || named == results.len(), || {
            format!("has {} results, and {named} are named", results.len())
        })?;
        names.into_iter().try_for_each(|(name, count)| self.define(name, results.drain(..count).collect()))
    }

    fn operation(&mut self) -> Result<Parsed> {
        if self.sees("\"") {
            return self.generic_op();
        }
        let name = self.word("an operation")?;
        if name.trim_start_matches("builtin.") == "unrealized_conversion_cast" {
            return self.erased_view();
        }
        self.definition =
            ops::find(name).ok_or_else(|| self.at.unsupported(format!("the operation {name}")))?;
        match self.definition.form {
            Form::Elementwise(..) | Form::Alias(_) => arith::elementwise(self),
            Form::Named(floats, integers) => linalg::named(self, floats, integers),
            Form::Other(read) => read(self),
        }
    }

    /// Takes a `loc(...)`, and gives its place if locations are followed.
    pub(super) fn location(&mut self) -> Result<Option<Position>> {
        if !self.eat_word("loc") {
            return Ok(None);
        }
        self.expect("(")?;
        let mut inside = self.cursor;
        self.skip_to(")")?;
        let mut place = || {
            inside.string().ok()?;
            let mut number = || inside.eat(":").then(|| inside.count().ok())?;
            Some(Position { line: number()?, column: number()? })
        };
        Ok(place().filter(|_| self.follows_locations))
    }
}
