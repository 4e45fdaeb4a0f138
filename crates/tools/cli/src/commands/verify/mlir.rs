//! An MLIR program, whose reference is stock IREE on the CPU, without the plugin.

use std::ffi::OsString;
use std::path::Path;

use super::bench::Bench;
use super::reference::Reference;
use super::{Layer, Subject};
use crate::arguments::joined;
use crate::compiler::CPU_FLAGS;
use crate::diagnostics::{compiler_cause, runtime_cause};
use crate::error::{Error, Result};
use crate::mlir::generic::{self, Operation};
use crate::mlir::old_linalg;
use crate::mlir::tokens::Tokens;
use crate::process::{Finished, capture};
use crate::runner::function::Function;
use crate::scratch::{Scratch, write_copy};
use crate::seeded::Input;
use crate::source::Source;
use crate::tensor::TensorType;
use crate::toolchain::{Tools, load_plugin_flag};

/// Ends the type of a tensor whose negative constants stock IREE gets wrong.
const I48: &str = "xi48>";

/// Operations that compute nothing of their own.
const NO_LAYERS: [&str; 5] = ["const", "constant", "empty", "fill", "unfoldable_constant"];

pub struct Mlir<'a> {
    source: &'a Source,
    /// The program in the generic form.
    text: String,
    function: String,
}

impl<'a> Mlir<'a> {
    pub fn new(source: &'a Source, function: &str, iree: &Tools, scratch: &Path) -> Result<Self> {
        let input = match source.text().and_then(old_linalg::respell) {
            Some((text, _)) => write_copy(&source.path, text, scratch)?,
            None => source.for_iree(iree, scratch, false)?,
        };
        let print = |flags: &[OsString]| -> Result<String> {
            let finished = capture(
                iree.command("iree-opt").arg(&input).args(generic::FLAGS).args(flags),
                "Reading",
                false,
            )?;
            Ok(String::from_utf8_lossy(&succeeded(finished, compiler_cause, source, &input)?.stdout)
                .into_owned())
        };
        let mut text = print(&[])?;
        if text.contains(I48) {
            text = print(&[load_plugin_flag(None)?, "--coralnpu-extend-i48".into()])?;
        }
        let program = Self { source, text, function: function.into() };
        if program.signature(&program.text)?[1].is_empty() {
            return Err(Error::file(
                &source.path,
                "has no results to compare; `coralnpu run` judges check operations",
            ));
        }
        Ok(program)
    }

    fn entry<'t>(&self, text: &'t str) -> Option<Operation<'t>> {
        generic::functions(text)
            .into_iter()
            .find(|function| name_of(function).as_ref() == Some(&self.function))
    }

    /// The types of the arguments, and of the results.
    fn signature(&self, text: &str) -> Result<[Vec<TensorType>; 2]> {
        let specs = || {
            let [arguments, results] = function_type(&self.entry(text)?)?.0;
            Some([
                arguments.into_iter().map(spec).collect::<Option<_>>()?,
                results.into_iter().map(spec).collect::<Option<_>>()?,
            ])
        };
        specs().ok_or_else(|| {
            Error::file(&self.source.path, "has an argument or a result that is not a tensor of numbers")
        })
    }

    /// Each layer with its value and its type.
    fn tensors(&self) -> Vec<(Layer, String, &str)> {
        let body = self.entry(&self.text).map(|function| function.body()).unwrap_or_default();
        let returned = body.last().map_or("", |last| last.operands).trim_matches(['(', ')']);
        let mut tensors = Vec::new();
        for operation in
            body.iter().filter(|it| !it.name.rsplit('.').next().is_some_and(|it| NO_LAYERS.contains(&it)))
        {
            for (value, ty) in operation.results().filter(|(_, ty)| spec(ty).is_some()) {
                let place =
                    operation.line().map_or(String::new(), |line| format!("line {line}, ")) + operation.name;
                let result = returned.split(", ").position(|other| other == value);
                tensors.push((
                    Layer { place, name: operation.layer().unwrap_or_default(), result },
                    value,
                    ty,
                ));
            }
        }
        tensors
    }

    fn edited(&self, layers: &[usize]) -> Option<String> {
        let (function, tensors) = (self.entry(&self.text)?, self.tensors());
        let last = function.body().pop().filter(|last| last.name.ends_with(".return"))?;
        let ([_, results], results_text) = function_type(&function)?;
        let added = |part: &dyn Fn(usize) -> String| {
            layers.iter().map(|&it| format!(", {}", part(it))).collect::<String>()
        };
        let (values, types) = (added(&|it| tensors[it].1.clone()), added(&|it| tensors[it].2.into()));
        let lengthened =
            |list: &str, more: &str| format!("{}{more}{}", &list[..list.len() - 1], &list[list.len() - 1..]);
        let mut edits = vec![
            (results_text, format!("({}{types})", results.join(", "))),
            (last.operands, lengthened(last.operands, &values)),
            (last.operand_types, lengthened(last.operand_types, &types)),
        ];
        for (property, blank) in [("res_attrs", "{}"), ("tied_operands", "-1 : index")] {
            let list = function.property(property).and_then(|rest| Tokens::new(rest).group("["));
            edits.extend(list.map(|list| (list.text, lengthened(list.text, &added(&|_| blank.into())))));
        }
        // From the end, so that each edit leaves the places of the next as they are.
        edits.sort_by_key(|(old, _)| std::cmp::Reverse(old.as_ptr()));
        Some(edits.into_iter().fold(self.text.clone(), |mut text, (old, new)| {
            let start = old.as_ptr().addr() - self.text.as_ptr().addr();
            text.replace_range(start..start + old.len(), &new);
            text
        }))
    }
}

fn name_of(function: &Operation) -> Option<String> {
    generic::first_string(function.property("sym_name")?)
}

/// The types of the arguments and of the results, and the text of the latter.
fn function_type<'t>(function: &Operation<'t>) -> Option<([Vec<&'t str>; 2], &'t str)> {
    let text = function.property("function_type")?;
    let mut tokens = Tokens::new(text);
    let (arguments, start) = (generic::types(text, &mut tokens)?, tokens.eat("->")?.end());
    let results = generic::types(text, &mut tokens)?;
    Some(([arguments, results], &text[start..tokens.peek()?.start]))
}

fn spec(ty: &str) -> Option<TensorType> {
    TensorType::parse_signless(ty.strip_prefix("tensor<")?.strip_suffix('>')?)
}

fn succeeded(
    finished: Finished,
    cause: fn(&str) -> Option<String>,
    source: &Source,
    input: &Path,
) -> Result<Finished> {
    if finished.status.success() {
        return Ok(finished);
    }
    let stderr = finished.stderr.replace(&*input.to_string_lossy(), &source.path.to_string_lossy());
    let cause = cause(&stderr).unwrap_or_else(|| finished.ending());
    Err(Error::file(&source.path, format!("has no reference: stock IREE cannot run it: {cause}")))
}

impl Subject for Mlir<'_> {
    fn inputs(&self) -> Result<Vec<Input>> {
        let [arguments, _] = self.signature(&self.text)?;
        let input = |(index, spec)| Input { name: format!("%arg{index}"), spec, range: None };
        Ok(arguments.into_iter().enumerate().map(input).collect())
    }

    fn has_state(&self) -> bool {
        generic::definitions(&self.text).iter().any(|it| it.name.ends_with(".global") && it.has("is_mutable"))
    }

    fn result_names(&self) -> Vec<String> {
        (0..self.signature(&self.text).map_or(0, |[_, results]| results.len()))
            .map(|index| index.to_string())
            .collect()
    }

    fn layers(&self) -> Vec<Layer> {
        self.tensors().into_iter().map(|(layer, ..)| layer).collect()
    }

    fn exposing(&self, layers: &[usize]) -> Result<Source> {
        let text = self
            .edited(layers)
            .ok_or_else(|| Error::file(&self.source.path, "its function has several blocks"))?;
        Ok(self.source.with_contents(text.into_bytes()))
    }

    fn reference(&self, source: &Source, bench: &Bench) -> Result<Reference> {
        let text = if std::ptr::eq(source, self.source) {
            self.text.as_str().into()
        } else {
            String::from_utf8_lossy(source.bytes())
        };
        let scratch = Scratch::new()?;
        let (input, module) =
            (write_copy(&source.path, &*text, scratch.path())?, scratch.path().join("module.vmfb"));
        let mut compile = bench.iree.command("iree-compile");
        compile.arg(&input).args(CPU_FLAGS).arg("-o").arg(&module);
        succeeded(
            capture(&mut compile, "Compiling the reference", bench.verbose)?,
            compiler_cause,
            source,
            &input,
        )?;

        let [_, specs] = self.signature(&text)?;
        let function = Function::choose(&module, &source.path, Some(self.function.as_ref()))?;
        let results = bench.run(&module, &function, &specs, |modules, flags| {
            let mut run = bench.iree.command("iree-run-module");
            run.args(modules.iter().map(|module| joined("--module=", module))).args(flags);
            let finished = capture(&mut run, "Running the reference", bench.verbose)?;
            succeeded(finished, runtime_cause, source, &module).map(drop)
        })?;
        let note = text.contains(I48).then(|| "with 48-bit constants sign-extended for it".into());
        Ok(Reference { name: "stock IREE".into(), note, steps: vec![0.0; specs.len()], results })
    }
}
