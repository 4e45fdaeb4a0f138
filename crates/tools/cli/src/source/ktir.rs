//! KTIR on its way to IREE: reading it, and compiling in what is known of its arguments.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use coralnpu_ktir::ir::{Binding, Dtype, Function, Module, dtype_named};
use coralnpu_ktir::run::{Number, in_order};
use coralnpu_ktir::{print, read};
use coralnpu_tokens::split_shape;

use super::{Call, Format, Handler, Kind, Language, Source, Specialised, Stage, Translation, mlir};
use crate::error::{Error, Result};
use crate::files::read_file;
use crate::formats::npy;

pub(super) static HANDLER: Handler = Handler {
    format: Format::Ktir,
    extension: "mlir",
    kind: Kind::Text(Language {
        claims: Some(read::is_ktir),
        to_mlir,
        stages: &[("mlir", Stage::Translated(to_mlir))],
        // A kernel must give what the interpreter does, for NaN and infinities too.
        flags: &["--coralnpu-fast-math=false"],
        specialise: Some(specialise),
        ..mlir::LANGUAGE
    }),
};

/// The value of one `--arg`.
pub enum Given {
    Number(Number),
    Array(Shaped, npy::Array),
    /// Enough to compile, and not to run.
    Shape(Shaped),
}

#[derive(Clone)]
pub struct Shaped {
    pub shape: Vec<usize>,
    pub element: Dtype,
}

/// Gives `ktdp` ops the generic syntax, which is all that IREE parses.
fn to_mlir(path: &Path, mut text: String, translation: Translation) -> Result<String> {
    if read::has_custom_syntax(&text) {
        let module = read::read(&text).map_err(|cause| Error::located(path, cause))?;
        text = module.functions.iter().map(|it| print::print(it, &path.to_string_lossy())).collect();
    }
    mlir::to_mlir(path, text, translation)
}

impl Shaped {
    /// From IREE's spelling, `64x32xf16`.
    fn parse(text: &str) -> Option<Self> {
        let (shape, element) = split_shape(text)?;
        let element = dtype_named(element).filter(|&it| it != Dtype::Index)?;
        Some(Self { shape: shape.into_iter().collect::<Option<_>>()?, element })
    }
}

impl Given {
    fn parse(name: &str, value: &OsStr) -> Result<Self> {
        if let Some(path) = value.as_bytes().strip_prefix(b"@").map(|path| Path::new(OsStr::from_bytes(path)))
        {
            let array =
                npy::read(&read_file(path)?).map_err(|cause| Error::file(path, cause))?.swap_remove(0);
            let lacking =
                || Error::file(path, format!("is a {}, and KTIR lacks that element type", array.iree_type));
            return Ok(Self::Array(Shaped::parse(&array.iree_type).ok_or_else(lacking)?, array));
        }
        let text = value.to_string_lossy();
        Number::parse(&text).map(Self::Number).or_else(|| Shaped::parse(&text).map(Self::Shape)).ok_or_else(
            || Error::Usage(format!("--arg={name}: unknown value {text:?}; expected a number or @FILE.npy")),
        )
    }

    /// The value of an `--input` of IREE, if it says enough.
    fn of_input(flag: &OsStr) -> Option<Self> {
        let flag = flag.to_string_lossy();
        let value = flag.strip_prefix("--input=")?;
        let (ty, contents) = value.split_once('=').unwrap_or((value, value));
        match Shaped::parse(ty) {
            Some(shaped) if !shaped.shape.is_empty() => Some(Self::Shape(shaped)),
            _ => Number::parse(contents).map(Self::Number),
        }
    }
}

/// Reads the `NAME=VALUE` of each `--arg`.
pub fn read_arguments(words: &[OsString]) -> Result<Vec<(String, Given)>> {
    let parse = |word: &OsString| {
        let equals = word.as_bytes().iter().position(|&byte| byte == b'=');
        let equals =
            equals.ok_or_else(|| Error::Usage(format!("--arg: expected NAME=VALUE, and got {word:?}")))?;
        let name = String::from_utf8_lossy(&word.as_bytes()[..equals]).trim_start_matches('%').to_owned();
        Given::parse(&name, OsStr::from_bytes(&word.as_bytes()[equals + 1..])).map(|given| (name, given))
    };
    words.iter().map(parse).collect()
}

/// Leaves the function called `name`, or the only one.
pub fn choose(path: &Path, module: Module, name: Option<&OsStr>) -> Result<Function> {
    let name = name.map(OsStr::to_string_lossy);
    let chosen = module.function(name.as_deref()).map_err(|cause| Error::file(path, cause))?.name.clone();
    Ok(module.functions.into_iter().find(|function| function.name == chosen).expect("it was just found"))
}

/// Makes each given value the binding of its argument.
pub fn bind(path: &Path, function: &mut Function, given: &[Option<Given>]) -> Result<()> {
    for (index, given) in given.iter().enumerate() {
        let parameter = &function.values[function.body.arguments[index]];
        function.bindings[index] = Some(match given {
            None => continue,
            Some(Given::Array(it, _) | Given::Shape(it)) => Binding::Array(it.shape.clone(), it.element),
            Some(Given::Number(number)) => {
                Binding::Scalar(number.as_argument(parameter).map_err(|cause| Error::file(path, cause))?)
            }
        });
    }
    coralnpu_ktir::run::check_arrays(function).map_err(|cause| Error::located(path, cause))
}

/// Compiles in the named arguments, and what the inputs show of the others. A scalar that is compiled in is no
/// longer an input.
fn specialise(source: &Source, call: &Call) -> Result<Option<Specialised>> {
    if call.function.is_none() && call.named.is_empty() && call.inputs.is_empty() {
        return Ok(None);
    }
    let (path, named) = (&source.path, read_arguments(call.named)?);
    let module = read::read_located(source.text().unwrap_or_default());
    let mut function = choose(path, module.map_err(|cause| Error::located(path, cause))?, call.function)?;
    let mut given = in_order(&function, named).map_err(|cause| Error::located(path, cause))?;
    let passed: Vec<_> = given.iter_mut().filter(|it| !matches!(it, Some(Given::Number(_)))).collect();
    let mut spent_inputs = Vec::new();
    if passed.len() == call.inputs.len() {
        for (position, (given, input)) in passed.into_iter().zip(call.inputs).enumerate() {
            *given = given.take().or_else(|| Given::of_input(input));
            spent_inputs.extend(matches!(given, Some(Given::Number(_))).then_some(position));
        }
    }
    bind(path, &mut function, &given)?;
    Ok(Some(Specialised { mlir: print::print(&function, &path.to_string_lossy()), spent_inputs }))
}
