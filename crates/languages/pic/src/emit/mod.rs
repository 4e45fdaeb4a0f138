//! Checks the syntax tree and writes it as MLIR, in one walk.
//!
//! Every limit that cannot be checked here becomes an op of its own, so that no later pass can fold it away.

mod builtins;
mod expression;
mod relevance;
mod specialize;
mod statement;
mod writer;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use coralnpu_mlir_text::syntax::{commas, quoted};

use self::expression::{Number, Value};
use self::specialize::{Instance, Instances};
use self::writer::{IMAGE, NUMBER, STRING, Writer};
use crate::Options;
use crate::error::Result;
use crate::syntax::{File, Function, Name, Statement, Type};

const MAIN: &str = "main";

type Functions<'a> = HashMap<&'a str, &'a Function<'a>>;

/// The state of the walk through one function.
struct Emitter<'a> {
    out: Writer<'a>,
    functions: &'a Functions<'a>,
    /// The bytes of strings and numbers of kernels that the file has used by name.
    repeated: &'a Cell<usize>,
    instances: &'a RefCell<Instances<'a>>,
    name: &'a str,
    /// Whether this is a copy for constant arguments, in which a failed check still waits until it is reached.
    is_copy: bool,
    result: Option<Type>,
    /// Whether these are the loose statements, which may return an exit status or nothing.
    is_loose: bool,
    variables: HashMap<&'a str, (Name<'a>, Value)>,
    /// The names of `variables`, in the order in which they were bound.
    bound: Vec<&'a str>,
    /// Whether all that was written so far can be part of an image function.
    is_pure: bool,
}

pub fn module(file: &str, syntax: &File<'_>, options: Options) -> Result<String> {
    let (file, functions) = (quoted(file).to_string(), declare(syntax)?);
    let name = Name { text: MAIN, at: syntax.loose.first().map(|it| it.at).unwrap_or_default() };
    let loose = Function { name, parameters: Vec::new(), result: Some(Type::Int64), body: Vec::new() };
    let all = || syntax.functions.iter().chain((!functions.contains_key(MAIN)).then_some(&loose));
    let (instances, repeated) = (RefCell::default(), Cell::new(0));
    let write = |instance| {
        let Instance { function, .. } = instance;
        let is_loose = !functions.contains_key(function.name.text);
        let body = if is_loose { &syntax.loose } else { &function.body };
        let emitter = Emitter::new(&file, &functions, &repeated, &instances, function);
        Emitter { is_loose, is_copy: !instance.constants.is_empty(), ..emitter }
            .function(&instance, body, options)
    };
    // Every function is checked as it was written, whether it is needed so or not.
    let mut texts = all().map(|it| write(Instance::as_written(it))).collect::<Result<Vec<_>>>()?;

    let sizes = all().zip(&texts).map(|(function, text)| (function.name.text, text.len())).collect();
    let mut copying = Instances::new(relevance::window_variables(&functions), sizes);
    if options.level >= 1 && all().any(|it| copying.may_copy(it)) {
        for function in all() {
            if !copying.may_copy(function) || !instances.borrow().called.contains(function.name.text) {
                copying.require(function);
            }
        }
        instances.replace(copying);
        texts.clear();
        let next = || instances.borrow_mut().pending.pop_front();
        while let Some(instance) = next() {
            repeated.set(0);
            texts.push(write(instance)?);
        }
    }

    let mut attributes = vec![format!("pic.main = @{MAIN}"), format!("pic.level = {}", options.level)];
    attributes.extend(options.profile.then(|| "pic.profile".to_owned()));
    attributes.extend(options.tile.map(|tile| format!("pic.tile = array<i64: {}>", commas(tile))));
    Ok(format!("module attributes {{{}}} {{\n{}}}\n", commas(attributes), texts.concat()))
}

fn declare<'a>(syntax: &'a File<'a>) -> Result<Functions<'a>> {
    let mut functions = Functions::new();
    for function in &syntax.functions {
        let Name { text, at } = function.name;
        if builtins::exists(text) {
            return Err(at.error(format!("'{text}' is already defined: it is a builtin")));
        }
        if let Some(first) = functions.insert(text, function) {
            return Err(at.error(format!("'{text}' is already defined on line {}", first.name.at.line)));
        }
    }
    if let Some(main) = functions.get(MAIN) {
        if let Some(loose) = syntax.loose.first() {
            let line = main.name.at.line;
            return Err(loose
                .at
                .error(format!("this statement is outside a function, but line {line} defines 'main'")));
        }
        if let Some((_, parameter)) = main.parameters.first() {
            return Err(parameter.at.error("'main' cannot have parameters"));
        }
        if let Some(ty @ (Type::Image | Type::String | Type::Float64)) = main.result {
            let ty = if ty == Type::Float64 { "a float64".into() } else { ty.to_string() };
            let message = format!("'main' cannot return {ty}: its result is the exit status, an int64");
            return Err(main.name.at.error(message));
        }
    }
    Ok(functions)
}

fn mlir_type(ty: Type) -> &'static str {
    match ty {
        Type::Image => IMAGE,
        Type::String => STRING,
        Type::Int64 | Type::Float64 => NUMBER,
        Type::Kernel => unreachable!("the grammar has no kernel parameters or results"),
    }
}

impl<'a> Emitter<'a> {
    fn new(
        file: &'a str,
        functions: &'a Functions<'a>,
        repeated: &'a Cell<usize>,
        instances: &'a RefCell<Instances<'a>>,
        function: &Function<'a>,
    ) -> Self {
        Self {
            out: Writer::new(file, function.name.at),
            functions,
            repeated,
            instances,
            is_copy: false,
            name: function.name.text,
            result: function.result,
            is_loose: false,
            variables: HashMap::new(),
            bound: Vec::new(),
            is_pure: function.result == Some(Type::Image)
                && function.parameters.iter().all(|&(ty, _)| ty == Type::Image),
        }
    }

    fn function(
        mut self,
        instance: &Instance<'a>,
        body: &'a [Statement<'a>],
        options: Options,
    ) -> Result<String> {
        let (function, location) = (instance.function, self.out.location());
        let mut parameters = Vec::new();
        for (index, &(ty, name)) in function.parameters.iter().enumerate() {
            if let Some(number) = instance.constant(index) {
                self.bind(name, Value::Number(Number::Constant(number)))?;
                continue;
            }
            let argument = self.out.fresh(mlir_type(ty));
            parameters.push(format!("{argument}: {}", argument.ty));
            let value = self.received(argument, ty);
            self.bind(name, value)?;
        }
        self.block(body)?;
        if self.out.is_reachable {
            if let Some(ty) = self.result.filter(|_| !self.is_loose) {
                let message = format!("missing return: '{}' can end without returning {ty}", self.name);
                return Err(function.name.at.error(message));
            }
            self.return_nothing();
        }

        let mut result = self.result.map_or("", mlir_type).to_owned();
        // IREE keeps names that start with an underscore for itself.
        let is_exported = options.export && self.is_pure && !self.name.starts_with('_');
        if is_exported {
            result += " {iree.abi.encoding = tensor<?x?x4xui8>}";
        }
        let visibility = if is_exported || self.name == MAIN { "public" } else { "private" };
        let (name, parameters, body) = (&instance.symbol, commas(parameters), self.out.text);
        Ok(format!(
            "func.func {visibility} @{name}({parameters}) -> ({result}) {{\n{body}}} loc({location})\n"
        ))
    }

    fn bind(&mut self, name: Name<'a>, value: Value) -> Result<()> {
        if let Some((first, _)) = self.variables.insert(name.text, (name, value)) {
            let (text, line) = (name.text, first.at.line);
            return Err(name
                .at
                .error(format!("'{text}' is already defined on line {line}, and cannot be rebound")));
        }
        self.bound.push(name.text);
        Ok(())
    }

    /// Does `work`, then forgets the variables that it bound.
    fn scoped(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let outer = self.bound.len();
        work(self)?;
        self.bound.drain(outer..).for_each(|name| _ = self.variables.remove(name));
        Ok(())
    }
}
