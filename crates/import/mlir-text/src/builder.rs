//! The text of one function: its names, lines, locations, regions and loops.

use std::fmt::{self, Arguments, Display, Formatter, Write};

use crate::syntax::{commas, parameters, typed, types};
use crate::{Name, Type, Value};

const INDENT: &str = "  ";

/// A method that adds an `op` takes its text from after the `=`, and without its location.
pub struct Builder {
    text: String,
    /// What comes before all of `text`.
    hoisted: String,
    names: usize,
    /// How many regions are open.
    depth: usize,
    /// What follows each op.
    location: String,
}

/// A point in the text.
#[derive(Clone, Copy)]
pub struct Mark {
    offset: usize,
    depth: usize,
}

/// One block in its braces, for an op to take.
pub struct Region(String);

impl Default for Builder {
    /// With room for a small function.
    fn default() -> Self {
        let text = String::with_capacity(4096);
        Self { text, hoisted: String::new(), names: 0, depth: 0, location: String::new() }
    }
}

impl Builder {
    /// Gives the ops that follow `loc(LOCATION)`.
    pub fn locate(&mut self, location: impl Display) {
        self.location.clear();
        _ = write!(self.location, " loc({location})");
    }

    /// A value that no op gives: an argument of a block or of the function.
    pub fn argument(&mut self, ty: Type) -> Value {
        Value { name: self.name(), ty }
    }

    /// Adds an op with no result.
    pub fn statement(&mut self, op: Arguments) {
        self.text.extend(std::iter::repeat_n(INDENT, self.depth + 1));
        _ = self.text.write_fmt(op);
        self.text.extend([&self.location, "\n"]);
    }

    /// Adds an op with one result.
    pub fn value(&mut self, ty: &Type, op: Arguments) -> Value {
        Value { name: self.untyped(op), ty: ty.clone() }
    }

    /// Adds an op whose result is neither a number nor a tensor.
    pub fn untyped(&mut self, op: Arguments) -> Name {
        let name = self.name();
        self.statement(format_args!("{name} = {op}"));
        name
    }

    /// Adds an op with a result of each type.
    pub fn values<'t>(&mut self, types: impl IntoIterator<Item = &'t Type>, op: Arguments) -> Vec<Value> {
        let results: Vec<_> = types.into_iter().map(|ty| self.argument(ty.clone())).collect();
        match results[..] {
            [] => self.statement(op),
            _ => self.statement(format_args!("{} = {op}", commas(&results))),
        }
        results
    }

    /// Puts the ops that `add` adds at the start of the function, where any region can use them and no
    /// [`Self::rewind`] drops them.
    pub fn hoist<T>(&mut self, add: impl FnOnce(&mut Self) -> T) -> T {
        let depth = std::mem::take(&mut self.depth);
        std::mem::swap(&mut self.text, &mut self.hoisted);
        let added = add(self);
        std::mem::swap(&mut self.text, &mut self.hoisted);
        self.depth = depth;
        added
    }

    /// The length of the text so far.
    pub fn bytes(&self) -> usize {
        self.hoisted.len() + self.text.len()
    }

    pub fn mark(&self) -> Mark {
        Mark { offset: self.text.len(), depth: self.depth }
    }

    /// Drops the ops since `mark`, and the regions that are still open there.
    pub fn rewind(&mut self, mark: Mark) {
        self.text.truncate(mark.offset);
        self.depth = mark.depth;
    }

    /// Starts a region, which has the ops from here to [`Self::close`].
    pub fn open(&mut self) -> Mark {
        let mark = self.mark();
        self.depth += 1;
        mark
    }

    /// Ends a region with `terminator`. `arguments` are those that its block declares.
    pub fn close(&mut self, opened: Mark, arguments: &[Value], terminator: &str, yields: &[Value]) -> Region {
        self.terminate(terminator, yields);
        let (ops, indent) = (&self.text[opened.offset..], INDENT.repeat(self.depth));
        let label = match arguments {
            [] => String::new(),
            _ => format!("{indent}^bb0({}):\n", parameters(arguments)),
        };
        let region = ["{\n", &label, ops, &indent, "}"].concat();
        self.rewind(opened);
        Region(region)
    }

    /// An `scf.for`. `arguments` are the counter and the carried values, as `body` names them.
    pub fn for_loop(
        &mut self,
        [lower, upper, step]: &[Value; 3],
        firsts: &[Value],
        arguments: &[Value],
        body: &Region,
    ) -> Vec<Value> {
        let pairs = arguments[1..].iter().zip(firsts).map(|(name, first)| format!("{name} = {first}"));
        let carried = match firsts {
            [] => String::new(),
            _ => format!("iter_args({}) -> ({})", commas(pairs), types(firsts)),
        };
        let (counter, ty) = (&arguments[0], lower.ty());
        let op = format_args!("scf.for {counter} = {lower} to {upper} step {step} {carried} : {ty} {body}");
        self.values(firsts.iter().map(Value::ty), op)
    }

    /// All that was added, as a function. `symbol` has its `@`, after any visibility.
    pub fn function(&mut self, symbol: impl Display, arguments: &[Value], results: &[Value]) -> String {
        self.function_with(
            format_args!("{symbol}({}) -> ({})", parameters(arguments), types(results)),
            results,
        )
    }

    /// The same, with all that stands between `func.func` and the body.
    pub fn function_with(&mut self, head: impl Display, results: &[Value]) -> String {
        self.terminate("func.return", results);
        let [hoisted, text] = [&mut self.hoisted, &mut self.text].map(std::mem::take);
        format!("func.func {head} {{\n{hoisted}{text}}}{}\n", self.location)
    }

    fn terminate(&mut self, terminator: &str, values: &[Value]) {
        self.statement(format_args!("{terminator} {}", typed(values)));
    }

    fn name(&mut self) -> Name {
        self.names += 1;
        Name(self.names - 1)
    }
}

impl Display for Region {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
