//! Reads the user's file, tells its format from its contents, and makes MLIR of it.
//!
//! To add a format, write its [`Handler`] in a file of this folder, and name it in [`Format`] and [`HANDLERS`].

#[cfg(feature = "mind")]
mod mind;
pub mod mlir;
mod module;
mod onnx;
mod operators;
pub mod pic;
mod tflite;

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use coralnpu_onnx::Sizes;
pub use coralnpu_tflite::Ending;

use crate::arguments::{Arguments, unknown_value};
use crate::error::{Error, Result};
use crate::files::{MAX_FILE_BYTES, read_some};
use crate::formats::text;
use crate::scratch::write_copy;
use crate::toolchain::Tools;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    MlirText,
    MlirBytecode,
    #[cfg(feature = "mind")]
    Mind,
    Pic,
    Tflite,
    Onnx,
    Module,
}

impl Format {
    pub fn is_mlir(self) -> bool {
        matches!(self, Self::MlirText | Self::MlirBytecode)
    }
}

/// In the order in which errors list them.
static HANDLERS: &[&Handler] = &[
    &tflite::HANDLER,
    &onnx::HANDLER,
    &mlir::TEXT,
    &mlir::BYTECODE,
    #[cfg(feature = "mind")]
    &mind::HANDLER,
    &pic::HANDLER,
    // Already compiled:
    &module::HANDLER,
];

/// How a format is recognised and becomes MLIR.
struct Handler {
    format: Format,
    /// In lower case, without the dot.
    extension: &'static str,
    kind: Kind,
}

type Blame = fn(&Source, &Workspace, &str) -> Option<String>;
type Translate = fn(&Path, String) -> Result<String>;

enum Kind {
    /// Known by its extension. It is decoded, whatever its encoding and line ends, and becomes MLIR text in
    /// this process.
    Text {
        max_bytes: u64,
        to_mlir: Translate,
        /// What `--emit` can print besides `mlir`.
        stages: &'static [(&'static str, Translate)],
        /// Flags of the compiler that the language needs, unless the user sets them.
        flags: &'static [&'static str],
    },
    /// Known by its contents.
    Binary {
        /// As in "is not a TFLite model".
        description: &'static str,
        has_magic: fn(&[u8]) -> bool,
        takes_batch: bool,
        /// Refuses a bad file before any tool is looked for.
        check: fn(&Source) -> Result<()>,
        /// Makes a file that IREE can read. `None` if it reads the format itself.
        import: Option<fn(&Source, &Workspace) -> Result<PathBuf>>,
        /// Tells a failure of IREE's compiler in the model's own terms, if an operator is its cause.
        blame: Option<Blame>,
    },
}

/// What an import may use.
struct Workspace<'a> {
    iree: &'a Tools,
    scratch: &'a Path,
    verbose: bool,
}

/// What the user chooses of a model before it is imported.
#[derive(Clone, Default)]
pub struct Selection {
    pub sizes: Sizes,
    /// The names of the tensors at which it ends. If there are none, it keeps its own outputs.
    pub outputs: Vec<String>,
}

impl Selection {
    /// Takes out `--batch`, `--dim` and `--output-tensors`.
    pub fn take(arguments: &mut Arguments) -> Result<Self> {
        let batch = arguments.number("--batch", &format!("1 to {}", u16::MAX), |_| true)?;
        let mut sizes = Sizes { batch, ..Sizes::default() };
        for given in arguments.values("--dim")? {
            let wrong = || {
                unknown_value(
                    "--dim",
                    &given,
                    "NAME=N, or NAME=..N with a bound of 2 to 65535, once for each name",
                )
            };
            let (name, size) = given.to_str().and_then(|it| it.rsplit_once('=')).ok_or_else(wrong)?;
            let is_new = !name.is_empty() && sizes.named.iter().chain(&sizes.bounds).all(|it| it.0 != name);
            let (list, size) = match size.strip_prefix("..") {
                Some(most) => {
                    (&mut sizes.bounds, most.parse::<u16>().ok().filter(|it| *it > 1).map(usize::from))
                }
                None => (&mut sizes.named, size.parse::<u32>().ok().map(|it| it as usize)),
            };
            list.push((name.to_owned(), size.filter(|_| is_new).ok_or_else(wrong)?));
        }
        let mut outputs = Vec::new();
        for list in arguments.values("--output-tensors")? {
            for name in list.to_string_lossy().split(',') {
                if name.is_empty() || outputs.iter().any(|other| other == name) {
                    return Err(unknown_value(
                        "--output-tensors",
                        &list,
                        "different names, with commas between them",
                    ));
                }
                outputs.push(name.to_owned());
            }
        }
        Ok(Self { sizes, outputs })
    }
}

pub struct Source {
    pub path: PathBuf,
    pub format: Format,
    handler: &'static Handler,
    /// The file, or the MLIR that a text format became.
    bytes: Vec<u8>,
    sizes: Sizes,
    /// Only for TFLite. An ONNX model is cut as it is read.
    ending: Option<Ending>,
    /// Whether `path` no longer gives `bytes`: it was a pipe, or the bytes were changed.
    needs_copy: bool,
}

/// A program of a small language has a lower limit than a model.
pub fn read_source(path: &Path) -> Result<Vec<u8>> {
    match by_extension(path) {
        Some(&Handler { kind: Kind::Text { max_bytes, .. }, .. }) => read_some(path, max_bytes),
        _ => read_some(path, MAX_FILE_BYTES),
    }
}

impl Source {
    /// Reads and checks the file.
    pub fn open(path: &Path, selection: &Selection) -> Result<Self> {
        Self::new(path, read_source(path)?, selection)
    }

    /// The same for a file that has been read.
    pub fn new(path: &Path, bytes: Vec<u8>, selection: &Selection) -> Result<Self> {
        let Selection { sizes, outputs } = selection.clone();
        let handler = detect(path, &bytes)?;
        let takes_batch =
            handler.format.is_mlir() || matches!(handler.kind, Kind::Binary { takes_batch: true, .. });
        if sizes.batch.is_some() && !takes_batch {
            return Err(Error::file(
                path,
                "is not a TFLite, ONNX or MLIR model, and --batch applies only to those",
            ));
        }
        if sizes.named.len() + sizes.bounds.len() > 0 && handler.format != Format::Onnx {
            return Err(Error::file(path, "is not an ONNX model, and only those have names for --dim"));
        }
        let needs_copy = !path.is_file() || path.starts_with("/dev");
        let mut source = Self {
            path: path.to_owned(),
            format: handler.format,
            handler,
            bytes,
            sizes,
            ending: None,
            needs_copy,
        };
        match source.format {
            _ if outputs.is_empty() => {}
            Format::Tflite => source.ending = Some(tflite::ending(&source, &outputs)?),
            Format::Onnx => source.bytes = onnx::cut(&source, &outputs)?,
            _ => {
                return Err(
                    source.error("is not a TFLite or ONNX model, and --output-tensors applies only to those")
                );
            }
        }
        match handler.kind {
            Kind::Text { to_mlir, .. } => {
                let mlir = to_mlir(path, text::decode(&source.bytes).map_err(|cause| source.error(cause))?)?;
                source.needs_copy |= mlir.as_bytes() != source.bytes;
                source.bytes = mlir.into_bytes();
            }
            Kind::Binary { check, .. } => check(&source)?,
        }
        Ok(source)
    }

    /// The flags of the compiler that this format needs, each with its value.
    pub fn flags(&self) -> &'static [&'static str] {
        match self.handler.kind {
            _ if self.text().is_some_and(coralnpu_ktir::read::is_ktir) => crate::ktir::FLAGS,
            Kind::Text { flags, .. } => flags,
            Kind::Binary { .. } => &[],
        }
    }

    /// MLIR that was made from the file at `path`.
    pub fn of_mlir(path: &Path, text: String) -> Self {
        let (handler, bytes) = (&mlir::TEXT, text.into_bytes());
        Self {
            path: path.to_owned(),
            format: handler.format,
            handler,
            bytes,
            sizes: Sizes::default(),
            ending: None,
            needs_copy: true,
        }
    }

    /// The program as MLIR text, if its format is a text format.
    pub fn text(&self) -> Option<&str> {
        matches!(self.handler.kind, Kind::Text { .. }).then(|| str::from_utf8(&self.bytes).ok())?
    }

    /// A file that IREE's tools can read: the user's own, or one made in `scratch`.
    pub fn for_iree(&self, iree: &Tools, scratch: &Path, verbose: bool) -> Result<PathBuf> {
        match self.handler.kind {
            Kind::Binary { import: Some(import), .. } => import(self, &Workspace { iree, scratch, verbose }),
            _ if self.needs_copy => write_copy(&self.path, &self.bytes, scratch),
            _ => Ok(self.path.clone()),
        }
    }

    /// Fails if the importer refuses the model, where asking it needs no tool.
    pub fn try_import(&self) -> Result<()> {
        match self.format {
            Format::Tflite => tflite::imported(self).map(drop),
            Format::Onnx => onnx::try_import(self),
            _ => Ok(()),
        }
    }

    /// The cause of a failed compile, with the operator that it is about if that can be found.
    pub fn explain(&self, cause: String, iree: &Tools, scratch: &Path) -> String {
        let Kind::Binary { blame: Some(blame), .. } = self.handler.kind else { return cause };
        blame(self, &Workspace { iree, scratch, verbose: false }, &cause).unwrap_or(cause)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn batch(&self) -> Option<NonZeroU16> {
        self.sizes.batch
    }

    pub fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    /// Where the files are that it refers to.
    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// An edited copy, which keeps the name.
    pub fn with_contents(&self, bytes: Vec<u8>) -> Self {
        let (path, sizes, ending) = (self.path.clone(), self.sizes.clone(), self.ending.clone());
        Self { path, bytes, sizes, ending, needs_copy: true, ..*self }
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    /// The same TFLite model, with other results.
    pub fn with_ending(&self, ending: Ending) -> Self {
        Self { ending: Some(ending), ..self.with_contents(self.bytes.clone()) }
    }

    fn error(&self, cause: impl ToString) -> Error {
        Error::file(&self.path, cause)
    }
}

/// A program of a text format at one stage of its way to MLIR.
pub fn emit(path: &Path, stage: &str) -> Result<String> {
    let bytes = read_source(path)?;
    let Kind::Text { to_mlir, stages, .. } = detect(path, &bytes)?.kind else {
        return Err(Error::file(
            path,
            "is not a text format, so --emit cannot apply; --compile-to=input prints its MLIR",
        ));
    };
    let stages = [stages, &[("mlir", to_mlir)]].concat();
    let Some((_, translate)) = stages.iter().find(|(name, _)| *name == stage) else {
        let names: Vec<_> = stages.iter().map(|(name, _)| *name).collect();
        return Err(unknown_value("--emit", stage, &names.join(" or ")));
    };
    translate(path, text::decode(&bytes).map_err(|cause| Error::file(path, cause))?)
}

fn by_extension(path: &Path) -> Option<&'static Handler> {
    let extension = path.extension()?;
    HANDLERS.iter().copied().find(|handler| extension.eq_ignore_ascii_case(handler.extension))
}

/// What shows that a message is about MLIR, or about a crash, and not about the model.
const INTERNALS: [&str; 8] =
    ["' op ", "failed to ", "tensor<", "memref<", "operand #", "by signal", "PLEASE submit", "Assertion"];

/// A limit of the system is the user's to lift.
const LIMITS: [&str; 2] = ["ulimit", "lack of memory"];

fn is_internal(message: &str) -> bool {
    INTERNALS.iter().any(|it| message.contains(it)) && !LIMITS.iter().any(|it| message.contains(it))
}

/// PyTorch's own files need PyTorch, and mostly the model's Python code too.
pub fn pytorch_advice(path: &Path) -> Option<String> {
    let model = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("pt2") => "torch.export.load(FILE)",
        Some("pt" | "pth") => "model.eval(), (example,)",
        _ => return None,
    };
    let advice = format!("export it to ONNX with torch.onnx.export({model}).save(\"model.onnx\")");
    Some(format!("is a PyTorch file; {advice}, as docs/pytorch.md shows"))
}

fn detect(path: &Path, bytes: &[u8]) -> Result<&'static Handler> {
    let has_magic = |it: &Handler| matches!(it.kind, Kind::Binary { has_magic, .. } if has_magic(bytes));
    if let Some(handler) = HANDLERS.iter().find(|handler| has_magic(handler)) {
        return Ok(handler);
    }
    if let Some(advice) = pytorch_advice(path) {
        return Err(Error::file(path, advice));
    }
    match by_extension(path) {
        Some(Handler { kind: Kind::Binary { description, .. }, .. }) => {
            Err(Error::file(path, format!("is damaged, or is not {description}")))
        }
        Some(handler) => Ok(handler),
        None if text::decode(bytes).is_ok() => Ok(&mlir::TEXT),
        None => {
            let known: Vec<_> = HANDLERS.iter().map(|handler| format!(".{}", handler.extension)).collect();
            Err(Error::file(path, format!("has an unknown format; expected one of {}", known.join(", "))))
        }
    }
}
