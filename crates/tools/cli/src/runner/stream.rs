//! Makes successive calls of a function in one context, so that its state lasts.
//!
//! `iree-run-module` calls one function once. So it is given a small module whose function takes a stack of
//! arguments, calls the real one for each row, and gives the results stacked. All its flags then still apply.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::assemble;
use super::function::Function;
use crate::arguments::joined;
use crate::dtype;
use crate::error::{AtPath, Error, Result};
use crate::scratch::Scratch;
use crate::tensor::Tensor;
use crate::toolchain::Tools;

const LIBRARY: &str = include_str!("stream.mlir");
const MODULE: &str = "stream.vmfb";
const VIEW: &str = "!vm.ref<!hal.buffer_view>";
const BUFFER: &str = "!vm.ref<!hal.buffer>";
const LIST: &str = "!vm.list<!vm.ref<!hal.buffer_view>>";

/// So many small frames make the VM's stack grow to about half of its limit of 1 MiB.
const STACK_FRAMES: usize = 3000;

/// IREE's kernels take it for granted that an argument starts at a multiple of this.
const ALIGNMENT_BYTES: usize = 64;

/// The VM's calls have a fixed number of operands, so each rank of a result has its own.
const MAX_RANK: usize = 12;

/// What one argument is in the successive calls.
pub enum Feed {
    /// The same in each: an `--input` flag.
    Fixed(OsString),
    /// A row for each call, or one for all.
    Stack(Tensor),
}

/// What `iree-run-module` needs to make the calls.
pub struct Stream {
    /// It goes after the real module. Its function has the real one's name.
    pub module: PathBuf,
    pub inputs: Vec<OsString>,
}

/// The small modules, by their text. One serves any number of calls, and is compiled once.
#[derive(Default)]
pub struct Streams(Mutex<HashMap<String, Scratch>>);

impl Streams {
    /// The stacks are written into `scratch`.
    pub fn stream(
        &self,
        function: &Function,
        feeds: &[Feed],
        calls: usize,
        iree: &Tools,
        scratch: &Path,
    ) -> Result<Stream> {
        let (arguments, results) = vm_types(function)?;
        if arguments.len() != feeds.len() {
            let cause = format!("expected {} arguments but passed {}", arguments.len(), feeds.len());
            return Err(Error::file(&function.file, cause));
        }
        let flag = |(index, feed): (usize, &Feed)| match feed {
            Feed::Fixed(flag) => Ok(flag.clone()),
            Feed::Stack(stack) => save_aligned(stack, &scratch.join(format!("stack{index}.bin"))),
        };
        let count = Ok(format!("--input={calls}").into());
        let inputs = feeds.iter().enumerate().map(flag).chain([count]).collect::<Result<_>>()?;
        let entry = entry(function, &arguments, feeds, results);
        let program = format!("vm.module public @coralnpu_stream {{\n{LIBRARY}{}{entry}}}\n", stack_like());
        let mut compiled = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !compiled.contains_key(&program) {
            let folder = Scratch::new()?;
            assemble(&program, iree, &folder.path().join(MODULE))?;
            compiled.insert(program.clone(), folder);
        }
        Ok(Stream { module: compiled[&program].path().join(MODULE), inputs })
    }
}

/// The VM's type of each argument, and the number of results.
fn vm_types(function: &Function) -> Result<(Vec<&'static str>, usize)> {
    let ty = |letter| match letter {
        'i' => "i32",
        'I' => "i64",
        'f' => "f32",
        'F' => "f64",
        _ => VIEW,
    };
    let [arguments, results] = function.convention();
    if results.chars().any(|letter| ty(letter) != VIEW) {
        let cause = "has a result that is not a tensor, so the results of successive calls cannot be stacked";
        return Err(Error::file(&function.file, cause));
    }
    Ok((arguments.chars().map(ty).collect(), results.len()))
}

fn stride(stack: &Tensor) -> usize {
    stack.row_bytes().max(1).next_multiple_of(ALIGNMENT_BYTES)
}

/// Writes the rows with padding between them, and gives the flag that passes them as bytes.
fn save_aligned(stack: &Tensor, path: &Path) -> Result<OsString> {
    let mut bytes = Vec::new();
    for row in stack.rows() {
        let end = bytes.len() + stride(stack);
        bytes.extend(row.bytes);
        bytes.resize(end, 0);
    }
    fs::write(path, &bytes).at(path)?;
    Ok(joined(format!("--input={}xi8=@", bytes.len()), path))
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

/// A string of MLIR, whatever the name holds.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.bytes().map(|byte| format!("\\{byte:02X}")).collect::<String>())
}

fn create_view(name: &str, operands: &str, shape: &str) -> String {
    let types = format!("({BUFFER}, i64, i64, i32, i32, i64 ...) -> {VIEW}");
    format!("{name} = vm.call.variadic @hal.buffer_view.create({operands}, %dense, [{shape}]) : {types}\n")
}

/// The function that views a buffer as `%calls` rows like `%result`.
fn stack_like() -> String {
    let mut text = format!(
        "vm.func private @stack_like(%result : {VIEW}, %calls : i64, %buffer : {BUFFER}, %bytes : i64) -> {VIEW} {{
         %start = vm.const.i64 0
         %dense = vm.const.i32 1
         %type = vm.call @hal.buffer_view.element_type(%result) : ({VIEW}) -> i32
         %rank = vm.call @hal.buffer_view.rank(%result) : ({VIEW}) -> i32\n"
    );
    let mut shape = String::from("%calls");
    for rank in 0..=MAX_RANK {
        let view = create_view(&format!("%stack{rank}"), "%buffer, %start, %bytes, %type", &shape);
        text += &format!(
            "%axis{rank} = vm.const.i32 {rank}
             %is{rank} = vm.cmp.eq.i32 %rank, %axis{rank} : i32
             vm.cond_br %is{rank}, ^of{rank}, ^above{rank}
             ^of{rank}: {view} vm.return %stack{rank} : {VIEW}
             ^above{rank}: %size{rank} = vm.call @hal.buffer_view.dim(%result, %axis{rank}) : ({VIEW}, i32) -> i64\n"
        );
        shape += &format!(", %size{rank}");
    }
    text + &format!("vm.fail %axis3, \"a result with more than {MAX_RANK} axes cannot be stacked\"\n}}\n")
}

/// Makes `%row{index}` of the bytes in `%argument{index}`.
fn row(index: usize, stack: &Tensor) -> String {
    let sizes = &stack.shape[1..];
    let stride = if stack.shape[0] == 1 { 0 } else { stride(stack) };
    let mut text = format!(
        "%buffer{index} = vm.call @hal.buffer_view.buffer(%argument{index}) : ({VIEW}) -> {BUFFER}
         %stride{index} = vm.const.i64 {stride}
         %start{index} = vm.mul.i64 %call, %stride{index} : i64
         %bytes{index} = vm.const.i64 {}
         %type{index} = vm.const.i32 {}\n",
        stack.row_bytes(),
        dtype::hal_code(stack.element)
    );
    text.extend(
        sizes.iter().enumerate().map(|(axis, size)| format!("%size{index}_{axis} = vm.const.i64 {size}\n")),
    );
    let operands = format!("%buffer{index}, %start{index}, %bytes{index}, %type{index}");
    text + &create_view(
        &format!("%row{index}"),
        &operands,
        &list(sizes.len(), |axis| format!("%size{index}_{axis}")),
    )
}

/// The loop over the calls, whose number is its last argument.
fn entry(function: &Function, arguments: &[&str], feeds: &[Feed], results: usize) -> String {
    let (name, callee) = (quoted(&function.name), quoted(&format!("{}.{}", function.module, function.name)));
    let parameters = list(arguments.len(), |index| format!("%argument{index} : {}", arguments[index]));
    let (argument_types, result_types) = (arguments.join(", "), list(results, |_| VIEW.into()));
    let each = |item: &dyn Fn(usize) -> String| (0..results).map(item).collect::<String>();
    let indices = each(&|index| format!("%index{index} = vm.const.i32 {index}\n"));
    let keeps = each(&|index| {
        let types = format!("({LIST}, i32, {VIEW}, i64, i64) -> ()");
        format!("vm.call @keep_at(%stacks, %index{index}, %results#{index}, %call, %calls) : {types}\n")
    });
    let news = each(&|index| {
        format!("%new{index} = vm.list.get.ref %stacks, %index{index} : ({LIST}, i32) -> {VIEW}\n")
    });
    let (mut rows, mut operands) = (String::new(), Vec::new());
    for (index, feed) in feeds.iter().enumerate() {
        if let Feed::Stack(stack) = feed {
            rows += &row(index, stack);
        }
        operands.push(format!("%{}{index}", if matches!(feed, Feed::Stack(_)) { "row" } else { "argument" }));
    }
    let operands = operands.join(", ");
    let (named, returned) = match results {
        0 => Default::default(),
        _ => (
            format!("%results:{results} ="),
            list(results, |index| format!("%new{index}")) + " : " + &result_types,
        ),
    };
    format!(
        "vm.import private @{callee}({parameters}) -> ({result_types}) attributes {{vm.yield}}
         vm.export @stream as({name})
         vm.func private @stream({parameters}, %calls : i64) -> ({result_types}) {{
           %zero = vm.const.i64 0
           %one = vm.const.i64 1
           %dense = vm.const.i32 1
           %depth = vm.const.i32 {STACK_FRAMES}
           vm.call @grow_stack(%depth) : (i32) -> ()
           %count = vm.const.i32 {results}
           %stacks = vm.list.alloc %count : (i32) -> {LIST}
           vm.list.resize %stacks, %count : ({LIST}, i32)
           {indices}
           vm.br ^call(%zero : i64)
         ^call(%call : i64):
           {rows}
           {named} vm.call @{callee}({operands}) : ({argument_types}) -> ({result_types})
           {keeps}
           %next = vm.add.i64 %call, %one : i64
           %more = vm.cmp.lt.i64.s %next, %calls : i64
           vm.cond_br %more, ^call(%next : i64), ^done
         ^done:
           {news}
           vm.return {returned}
         }}\n"
    )
}
