//! MIND Core IR, which becomes MLIR in this process.

use std::path::Path;

use coralnpu_mind::Module;

use super::{Format, Handler, Kind, Language, Stage, Translation, mlir};
use crate::error::{Error, Result};

pub(super) static HANDLER: Handler = Handler {
    format: Format::Mind,
    extension: "ir",
    kind: Kind::Text(Language {
        max_bytes: coralnpu_mind::MAX_TEXT_BYTES as u64,
        to_mlir,
        stages: &[
            ("ir", Stage::Translated(|path, text, _| Ok(parse(path, &text)?.canonicalize().to_string()))),
            ("mlir-as-written", Stage::Translated(|path, text, _| Ok(parse(path, &text)?.to_mlir()))),
            ("mlir", Stage::Translated(to_mlir)),
        ],
        // MIND promises IEEE results.
        flags: &["--coralnpu-fast-math=false", "--iree-input-demote-f64-to-f32=false"],
        ..mlir::LANGUAGE
    }),
};

fn to_mlir(path: &Path, text: String, _: Translation) -> Result<String> {
    Ok(parse(path, &text)?.canonicalize().to_mlir())
}

fn parse<'a>(path: &Path, text: &'a str) -> Result<Module<'a>> {
    Module::parse(text).map_err(|error| Error::located(path, error))
}
