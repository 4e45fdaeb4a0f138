//! The flags of Google's `iree-run-module` that the stock one lacks, for `coralnpu run` and the launcher.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use coralnpu_stats::Settings;
use coralnpu_stats::settings::KEYS;

use crate::arguments::{Arguments, joined};
use crate::error::{AtPath, Error, Result};
use crate::files::read_up_to;
use crate::formats::text;
use crate::system;

const FLAGFILE: &str = "--flagfile=";

/// Deeper than this, a file is taken to name itself.
const MAX_FLAGFILE_DEPTH: usize = 16;

/// It may spell out the values of a tensor.
const MAX_FLAGFILE_BYTES: u64 = 128 << 20;

/// Linux refuses a word of 128 KiB.
const MAX_WORD_BYTES: usize = 100_000;

/// Replaces each `--flagfile` with the flags in it.
pub fn expand_flagfiles(arguments: &Arguments) -> Result<Arguments> {
    let mut words = Vec::new();
    arguments.words().iter().try_for_each(|word| expand(word, 0, &mut words))?;
    Ok(Arguments::new(words))
}

fn expand(word: &OsStr, depth: usize, words: &mut Vec<OsString>) -> Result<()> {
    let Some(path) = word.as_bytes().strip_prefix(FLAGFILE.as_bytes()) else {
        words.push(word.to_owned());
        return Ok(());
    };
    let path = Path::new(OsStr::from_bytes(unquoted(path)));
    if depth == MAX_FLAGFILE_DEPTH {
        return Err(Error::file(path, format!("flag files are nested more than {MAX_FLAGFILE_DEPTH} deep")));
    }
    let bytes = read_up_to(if path == "-" { Path::new("/dev/stdin") } else { path }, MAX_FLAGFILE_BYTES)?;
    let text = match text::decode(&bytes) {
        Err(text::Error::Blank) => String::new(),
        text => text.map_err(|cause| Error::file(path, cause))?,
    };
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.starts_with("--") {
            let flag = line.split_once('=').map(|(name, value)| format!("{}={}", name.trim(), value.trim()));
            expand(flag.as_deref().unwrap_or(line).as_ref(), depth + 1, words)?;
        } else if !(line.is_empty() || line.starts_with('#') || line.starts_with("//")) {
            return Err(Error::Tool(format!("{}:{number}: a flag must start with --", path.display())));
        }
    }
    Ok(())
}

pub fn is_too_long(word: &OsStr) -> bool {
    word.len() > MAX_WORD_BYTES
}

/// The words, with those that only a flag file can hold put back into one.
pub fn passable(words: Vec<OsString>, scratch: &Path) -> Result<Vec<OsString>> {
    let pass = |(index, word): (usize, OsString)| {
        if !is_too_long(&word) {
            return Ok(word);
        }
        let file = scratch.join(format!("flag{index}"));
        fs::write(&file, word.as_bytes()).at(&file).map(|()| joined(FLAGFILE, file))
    };
    words.into_iter().enumerate().map(pass).collect()
}

/// Takes out the flags of the settings, and completes them from the variables.
pub fn take_settings(arguments: &mut Arguments) -> Result<Settings> {
    let mut flags = Vec::new();
    for key in KEYS {
        let value = arguments.value(key.flag)?;
        flags.extend(value.map(|value| (key, OsStr::from_bytes(unquoted(value.as_bytes())).to_owned())));
    }
    let mut settings = Settings::resolve(&flags, std::env::var_os)?;
    // The module then holds the system, with whatever the other flags have changed in it.
    if arguments.mentions(system::COMPILER_FLAG) {
        settings.system.clear();
    }
    Ok(settings)
}

/// Takes out the `--device` flags and gives the host's. The NPU alone is launched from `local-sync`.
pub fn take_devices(arguments: &mut Arguments) -> Result<Vec<OsString>> {
    let (npus, mut hosts): (Vec<_>, Vec<_>) =
        arguments.values("--device")?.into_iter().partition(|it| is_npu(it));
    if hosts.is_empty() && !npus.is_empty() {
        hosts.push("local-sync".into());
    }
    Ok(hosts.iter().map(|device| joined("--device=", device)).collect())
}

/// Whether the value of a `--device` is the NPU.
pub fn is_npu(device: &OsStr) -> bool {
    let device = unquoted(device.as_bytes());
    device == b"coralnpu" || device.starts_with(b"coralnpu://")
}

/// IREE drops the quotes around a value, which its `--help` writes.
pub fn unquoted(value: &[u8]) -> &[u8] {
    match value {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
        _ => value,
    }
}
