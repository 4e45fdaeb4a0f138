//! Judges the `check.*` operations of a module, which the stock runtime would skip in silence.
//!
//! They are optional imports. `check_module.mlir` provides them and prints their operands, which are read here.

use std::fs;
use std::path::{Path, PathBuf};

use super::assemble;
use crate::arguments::joined;
use crate::compiler::Compiler;
use crate::dtype;
use crate::error::{AtPath, Error, Result};
use crate::formats::reflection;
use crate::mlir::tokens::Tokens;
use crate::source::Source;
use crate::tensor::{Tensor, Tolerance};
use crate::toolchain::Tools;

const MODULE: &str = include_str!("check_module.mlir");
const HEADING: &str = "=== coralnpu.check ===";

/// By the number that the module prints first. The next number is for a place.
const KINDS: [&str; 5] = ["expect_true", "expect_false", "expect_all_true", "expect_eq", "expect_almost_eq"];

pub struct Verdicts {
    count: usize,
    /// Each with its line and column, if the module was marked.
    failures: Vec<(Option<(u32, u32)>, String)>,
}

pub fn are_in(module: &Path) -> bool {
    reflection::outline(module)
        .is_some_and(|it| it.imports.iter().any(|name| name.starts_with("check.expect_")))
}

/// Compiles the module that provides the checks.
pub fn provider(iree: &Tools, scratch: &Path) -> Result<PathBuf> {
    let module = scratch.join("check_module.vmfb");
    assemble(MODULE, iree, &module).map(|()| module)
}

impl Verdicts {
    /// Takes what the provider printed out of `stderr`.
    pub fn take(stderr: &mut String) -> Self {
        let text = std::mem::take(stderr);
        let (mut lines, mut views) = (text.lines().peekable(), Vec::new());
        while let Some(line) = lines.next() {
            if line == HEADING {
                views.extend(lines.next());
                lines.next_if(|line| line.is_empty());
            } else {
                stderr.extend([line, "\n"]);
            }
        }
        let mut printed = Printed(views.iter());
        let (mut verdicts, mut place) = (Self { count: 0, failures: Vec::new() }, None);
        while let Some(kind) = printed.number() {
            let Some(kind) = KINDS.get(kind as usize) else {
                place = printed.number().zip(printed.number());
                continue;
            };
            let unreadable = || Some("its operands are of a type that cannot be compared".into());
            let (cause, place) = (printed.judge(kind).unwrap_or_else(unreadable), place.take());
            verdicts.count += 1;
            verdicts.failures.extend(cause.map(|cause| (place, format!("check.{kind} failed: {cause}"))));
        }
        verdicts
    }

    pub fn all_hold(&self) -> bool {
        self.failures.is_empty()
    }

    /// The failure that stands first in `file`, or else that came first.
    pub fn error(&self, file: &Path) -> Option<Error> {
        let (place, cause) = self.failures.iter().min_by_key(|(place, _)| *place)?;
        let place = place.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
        let cause = format!("{cause} ({} of {} checks failed)", self.failures.len(), self.count);
        Some(Error::file(joined(file, place), cause))
    }

    pub fn summary(&self) -> String {
        format!("{} check{} passed\n", self.count, if self.count == 1 { "" } else { "s" })
    }
}

/// Compiles `source` again, into a module that says where each check stands before it runs it. The runtime has
/// no backtraces, and the compiler may reorder checks, so the marks go in after its last pass.
pub fn compile_marked(mut compiler: Compiler, source: &Source, iree: &Tools, module: &Path) -> Result<()> {
    compiler.flags.split_off(&["--coralnpu-dump-", "--iree-hal-dump-", "--mlir-print-", "--remarks-"]);
    compiler.flags.extend(["--compile-to=vm", "--mlir-print-debuginfo", "--mlir-print-local-scope"]);
    let lowered = module.with_extension("vm.mlir");
    compiler.compile(source, iree, module.parent().unwrap_or(module), &lowered)?;
    assemble(&marked(&fs::read_to_string(&lowered).at(&lowered)?), iree, module)
}

fn marked(lowered: &str) -> String {
    let mut text = String::new();
    let mut import = Some("vm.import private @check.place(%line : i32, %column : i32)\n");
    for (index, row) in lowered.split_inclusive('\n').enumerate() {
        if row.trim_start().starts_with("vm.import ") {
            text.extend(import.take());
        }
        if let Some((line, column)) = row.trim_start().strip_prefix("vm.call @check.").and_then(first_place) {
            text += &format!("%line{index} = vm.const.i32 {line} %column{index} = vm.const.i32 {column}\n");
            text += &format!("vm.call @check.place(%line{index}, %column{index}) : (i32, i32) -> ()\n");
        }
        text += row;
    }
    text
}

/// The first `"FILE":LINE:COLUMN` of an operation, which is the innermost of an inlined one.
fn first_place(operation: &str) -> Option<(u32, u32)> {
    match Tokens::new(operation)
        .collect::<Vec<_>>()
        .windows(5)
        .find(|it| it[0].text.starts_with('"') && it[1].text == ":")?
    {
        [_, _, line, _, column] => line.text.parse().ok().zip(column.text.parse().ok()),
        _ => None,
    }
}

/// Lines such as `1x3xui8=[7 8 9]`.
struct Printed<'a>(std::slice::Iter<'a, &'a str>);

impl Printed<'_> {
    /// Gives none if the operands cannot be read, and else the failure if there is one.
    fn judge(&mut self, kind: &str) -> Option<Option<String>> {
        Some(match kind {
            "expect_true" => (self.number()? == 0).then(|| "got 0".into()),
            "expect_false" => Some(self.number()? as i32).filter(|&it| it != 0).map(|it| format!("got {it}")),
            "expect_all_true" => {
                let tensor = self.tensor()?;
                let zero = tensor.elements().position(|bytes| bytes.iter().all(|&byte| byte == 0));
                zero.map(|index| format!("the element at {:?} is zero", tensor.position(index)))
            }
            _ => {
                let (got, expected) = (self.tensor(), self.tensor());
                let mut float = || self.number().map(f32::from_bits);
                let tolerance = match kind {
                    "expect_eq" => None,
                    _ => Some(Tolerance { absolute: float()?, relative: float()? }),
                };
                got?.difference(&expected?, tolerance)
            }
        })
    }

    fn number(&mut self) -> Option<u32> {
        self.0.next()?.split('x').nth(1)?.parse().ok()
    }

    fn tensor(&mut self) -> Option<Tensor> {
        let (code, rank) = (self.number()?, self.number()?);
        let shape: Vec<_> = (0..rank).map(|_| Some(self.number()? as usize)).collect::<Option<_>>()?;
        let numbers = self.0.next()?.split_once('=')?.1.trim_matches(['[', ']']).split_ascii_whitespace();
        let mut bytes: Vec<u8> = numbers.map(|byte| byte.parse().ok()).collect::<Option<_>>()?;
        let element = dtype::of_hal_code(code)?;
        let length = shape.iter().product::<usize>() * element.bytes();
        (length <= bytes.len()).then(|| {
            bytes.truncate(length);
            Tensor { element, shape, bytes }
        })
    }
}
