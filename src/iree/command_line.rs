//! What IREE's own flags say, where it offers no way to ask but to read the command line.

use std::sync::LazyLock;

static WORDS: LazyLock<Vec<String>> =
    LazyLock::new(|| std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect());

/// What follows the name in each word that is a flag and starts with `name`, and the next word.
fn uses(name: &str) -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    WORDS.iter().enumerate().filter_map(move |(index, word)| {
        let rest = word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)?;
        Some((rest, WORDS.get(index + 1).map(String::as_str)))
    })
}

/// Each value of a flag, whether it follows `=` or a space.
fn values(flag: &str) -> impl Iterator<Item = &'static str> {
    uses(flag).filter_map(|(rest, next)| if rest.is_empty() { next } else { rest.strip_prefix('=') })
}

/// Whether it names the NPU and starts after preprocessing.
///
/// IREE ignores device flags for an input that has devices of its own, so no later hook would notice.
pub fn skips_passes() -> bool {
    let mut devices = values("iree-hal-target-device").chain(values("iree-hal-target-backends"));
    devices.any(|value| value.contains("coralnpu"))
        && values("compile-from").any(|phase| !["", "start", "input", "abi"].contains(&phase))
}

/// Whether it has a filter for remarks of any kind, and names no file for them.
pub fn asks_for_remarks_without_file() -> bool {
    uses("remarks-filter").next().is_some() && uses("remarks-output-file").next().is_none()
}
