//! Reads the user's file, tells its format, and makes MLIR of it.
//!
//! To add a format, write its [`Handler`] in a file of this folder, and name it in [`Format`] and [`HANDLERS`].
//! The compiler asks a [`Source`] what its format needs, and nothing here knows of the compiler.

pub mod ktir;
#[cfg(feature = "mind")]
mod mind;
pub mod mlir;
mod module;
mod onnx;
mod operators;
pub mod pic;
mod selection;
mod tflite;

use std::ffi::{OsStr, OsString};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use coralnpu_onnx::Sizes;
pub use coralnpu_tflite::Ending;

pub use self::selection::{Selection, SelectionFlags, Translation};
use crate::arguments::unknown_value;
use crate::error::{Error, Result};
use crate::files::{MAX_FILE_BYTES, read_some};
use crate::formats::text;
use crate::scratch::write_copy;
use crate::toolchain::Tools;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    MlirText,
    MlirBytecode,
    Ktir,
    #[cfg(feature = "mind")]
    Mind,
    Pic,
    Tflite,
    Onnx,
    Module,
}

impl Format {
    pub fn is_mlir(self) -> bool {
        matches!(self, Self::MlirText | Self::MlirBytecode | Self::Ktir)
    }
}

/// In the order in which errors list them.
static HANDLERS: &[&Handler] = &[
    &tflite::HANDLER,
    &onnx::HANDLER,
    &mlir::TEXT,
    &ktir::HANDLER,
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
type Translate = fn(&Path, String, Translation) -> Result<String>;
type Specialise = fn(&Source, &Call) -> Result<Option<Specialised>>;

/// A text format. It is decoded, whatever its encoding and line ends, and becomes MLIR text in this process.
struct Language {
    max_bytes: u64,
    /// For a dialect of MLIR that has a row of its own: whether a text is in it.
    claims: Option<fn(&str) -> bool>,
    to_mlir: Translate,
    /// What `--emit` can print.
    stages: &'static [(&'static str, Stage)],
    /// Flags of the compiler that the language needs, unless the user sets them.
    flags: &'static [&'static str],
    /// Whether it has shapes of any size, and so a [`Translation`] to choose. It then stays on the host unless the
    /// user asks for the NPU.
    has_translations: bool,
    /// Compiles in what is known of a call.
    specialise: Option<Specialise>,
}

/// How a stage of a language is made.
enum Stage {
    Translated(Translate),
    /// By these passes of the plugin, from its MLIR.
    AfterPasses(fn(Translation) -> Vec<&'static str>),
}

/// What `--emit` prints.
pub enum Emitted {
    Text(String),
    /// What `iree-opt` makes of the source with these passes.
    AfterPasses(Box<Source>, Vec<&'static str>),
}

/// What the command line says of a call, before the compile.
pub struct Call<'a> {
    pub function: Option<&'a OsStr>,
    /// The value of each `--arg`.
    pub named: &'a [OsString],
    /// Each `--input`, as the flag for IREE.
    pub inputs: &'a [&'a OsStr],
}

struct Specialised {
    mlir: String,
    /// The positions of the inputs that were compiled in.
    spent_inputs: Vec<usize>,
}

enum Kind {
    /// Known by its extension.
    Text(Language),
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

pub struct Source {
    pub path: PathBuf,
    pub format: Format,
    handler: &'static Handler,
    /// The file, or the MLIR that a text format became.
    bytes: Vec<u8>,
    /// The text as it was written, of a language that has translations.
    written: Option<String>,
    translation: Translation,
    sizes: Sizes,
    /// Only for TFLite. An ONNX model is cut as it is read.
    ending: Option<Ending>,
    /// Whether `path` no longer gives `bytes`: it was a pipe, or the bytes were changed.
    needs_copy: bool,
}

/// A program of a small language has a lower limit than a model.
pub fn read_source(path: &Path) -> Result<Vec<u8>> {
    match by_extension(path) {
        Some(&Handler { kind: Kind::Text(Language { max_bytes, .. }), .. }) => read_some(path, max_bytes),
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
        let Selection { sizes, outputs, translation } = selection.clone();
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
            written: None,
            translation,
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
        if let Kind::Binary { check, .. } = handler.kind {
            return check(&source).map(|()| source);
        }
        let text = text::decode(&source.bytes).map_err(|cause| source.error(cause))?;
        let (handler, language) = language_of(handler, &text);
        source.written = language.has_translations.then(|| text.clone());
        let mlir = (language.to_mlir)(path, text, translation)?.into_bytes();
        let needs_copy = source.needs_copy || mlir != source.bytes;
        Ok(Self { format: handler.format, handler, bytes: mlir, needs_copy, ..source })
    }

    fn language(&self) -> Option<&'static Language> {
        self.handler.language()
    }

    /// The flags of the compiler that this format needs, each with its value.
    pub fn flags(&self) -> &'static [&'static str] {
        self.language().map_or(&[], |language| language.flags)
    }

    /// Whether its language has a [`Translation`] to choose, and stays on the host unless the user asks for the NPU.
    pub fn has_translations(&self) -> bool {
        self.written.is_some()
    }

    /// The program in tiles of a static shape, which tuned code needs, if its language has such a translation.
    pub fn tiled(&self) -> Result<Option<Self>> {
        let Some((language, text)) = self.language().zip(self.written.clone()) else { return Ok(None) };
        let translation = Translation { is_tiled: true, ..self.translation };
        let mlir = (language.to_mlir)(&self.path, text, translation)?;
        Ok(Some(Self { translation, ..self.with_contents(mlir.into_bytes()) }))
    }

    /// With `call` compiled in, if its language does that. Also gives the positions of the inputs that it no
    /// longer takes.
    pub fn specialised(self, call: &Call) -> Result<(Self, Vec<usize>)> {
        let specialised = match self.language().and_then(|language| language.specialise) {
            Some(specialise) => specialise(&self, call)?,
            None if call.named.is_empty() => None,
            None => return Err(self.error("is not KTIR, and --arg applies only to that")),
        };
        Ok(match specialised {
            Some(Specialised { mlir, spent_inputs }) => (Self::of_mlir(&self.path, mlir), spent_inputs),
            None => (self, Vec::new()),
        })
    }

    /// MLIR that was made from the file at `path`.
    pub fn of_mlir(path: &Path, text: String) -> Self {
        let (handler, _) = language_of(&mlir::TEXT, &text);
        Self {
            path: path.to_owned(),
            format: handler.format,
            handler,
            bytes: text.into_bytes(),
            written: None,
            translation: Translation::default(),
            sizes: Sizes::default(),
            ending: None,
            needs_copy: true,
        }
    }

    /// The program as MLIR text, if its format is a text format.
    pub fn text(&self) -> Option<&str> {
        self.language().and_then(|_| str::from_utf8(&self.bytes).ok())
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
        Self { path, bytes, written: self.written.clone(), sizes, ending, needs_copy: true, ..*self }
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

/// A program of a text format at one stage of its way to IREE.
pub fn emit(path: &Path, stage: &str, translation: Translation) -> Result<Emitted> {
    let bytes = read_source(path)?;
    let handler = detect(path, &bytes)?;
    if handler.language().is_none() {
        return Err(Error::file(
            path,
            "is not a text format, so --emit cannot apply; --compile-to=input prints its MLIR",
        ));
    }
    let text = text::decode(&bytes).map_err(|cause| Error::file(path, cause))?;
    let stages = language_of(handler, &text).1.stages;
    match stages.iter().find(|(name, _)| *name == stage) {
        Some((_, Stage::Translated(translate))) => translate(path, text, translation).map(Emitted::Text),
        Some((_, Stage::AfterPasses(passes))) => {
            let source = Source::new(path, bytes, &Selection { translation, ..Selection::default() })?;
            Ok(Emitted::AfterPasses(source.into(), passes(translation)))
        }
        None => {
            let names: Vec<_> = stages.iter().map(|(name, _)| *name).collect();
            Err(unknown_value("--emit", stage, &names.join(" or ")))
        }
    }
}

/// MLIR text in any dialect, in a syntax that IREE parses.
pub fn readable_by_iree(path: &Path, text: String) -> Result<String> {
    (language_of(&mlir::TEXT, &text).1.to_mlir)(path, text, Translation::default())
}

impl Handler {
    fn language(&self) -> Option<&Language> {
        if let Kind::Text(language) = &self.kind { Some(language) } else { None }
    }
}

/// The row of `text`: that of a dialect that claims it, or else `handler`, which is a text format's.
fn language_of(handler: &'static Handler, text: &str) -> (&'static Handler, &'static Language) {
    let claims = |it: &&Handler| {
        it.extension == handler.extension && it.language().and_then(|it| it.claims).is_some_and(|it| it(text))
    };
    let handler = HANDLERS.iter().copied().find(claims).unwrap_or(handler);
    (handler, handler.language().expect("it is a text format"))
}

fn by_extension(path: &Path) -> Option<&'static Handler> {
    let extension = path.extension()?;
    HANDLERS.iter().copied().find(|handler| extension.eq_ignore_ascii_case(handler.extension))
}

/// What shows that a message is about MLIR, or about a crash, and not about the model.
const INTERNALS: [&str; 8] =
    ["' op ", "failed to ", "tensor<", "memref<", "operand #", "by signal", "PLEASE submit", "Assertion"];

/// A limit of the system, or of firmware, is the user's to mend.
const LIMITS: [&str; 3] = ["ulimit", "lack of memory", "cannot export"];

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
            let mut known: Vec<_> = HANDLERS.iter().map(|it| format!(".{}", it.extension)).collect();
            known.dedup();
            Err(Error::file(path, format!("has an unknown format; expected one of {}", known.join(", "))))
        }
    }
}
