//! Programs of the `.pic` image language.

use std::path::Path;

use coralnpu_pic::Options;

use super::{Format, Handler, Kind, Language, Source, Stage, Translation, mlir};
use crate::error::{Error, Result};
use crate::files::MAX_TEXT_BYTES;

pub(super) static HANDLER: Handler = Handler {
    format: Format::Pic,
    extension: "pic",
    kind: Kind::Text(Language {
        max_bytes: MAX_TEXT_BYTES,
        to_mlir,
        stages: &[
            ("pic", Stage::AfterPasses(folds)),
            ("mlir", Stage::AfterPasses(|translation| [&folds(translation)[..], &LOWERING].concat())),
        ],
        // A kernel of huge weights is summed in f64.
        flags: &["--iree-input-demote-f64-to-f32=false"],
        has_translations: true,
        ..mlir::LANGUAGE
    }),
};

/// Both passes of a small blur of this many pixels fit the default DTCM, and common camera frames are whole numbers
/// of such tiles.
const TILE: [usize; 2] = [24, 80];

/// The passes after the folds and the profile.
const LOWERING: [&str; 6] = [
    "--pic-filters-to-convolution",
    "--pic-outline",
    "--pic-store-program",
    "--pic-tile",
    "--pic-lower",
    "--cse",
];

fn folds(Translation { level, is_profiled, .. }: Translation) -> Vec<&'static str> {
    let passes = [(level >= 1).then_some("--pic-canonicalize"), is_profiled.then_some("--pic-profile")];
    passes.into_iter().flatten().collect()
}

fn to_mlir(path: &Path, text: String, translation: Translation) -> Result<String> {
    let Translation { level, is_profiled: profile, is_exported: export, is_tiled } = translation;
    let options = Options { level, profile, export, tile: is_tiled.then_some(TILE) };
    coralnpu_pic::to_mlir(&path.to_string_lossy(), &text, options)
        .map_err(|error| at_line(path, &text, &error))
}

/// An error of a run of `source`, with the line that it is about.
pub fn error(source: &Source, error: &coralnpu_pic::Error) -> Error {
    at_line(&source.path, source.written.as_deref().unwrap_or_default(), error)
}

fn at_line(path: &Path, text: &str, error: &coralnpu_pic::Error) -> Error {
    Error::at_line(located(path, error), text, error.at.line, error.at.column)
}

pub fn located(file: &Path, error: &coralnpu_pic::Error) -> String {
    format!("{}:{error}", file.display())
}
