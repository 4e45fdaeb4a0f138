//! The flags of Google's `iree-run-module` that the stock one lacks, for `coralnpu run` and the launcher.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use clap::Args;
use coralnpu_stats::Settings;
use coralnpu_stats::settings::{self, KEYS, Key};

use crate::arguments::{ToolFlags, joined};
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

/// The flags of what runs the kernels. `Settings` reads their values, as it does those of the variables.
#[derive(Args)]
#[command(next_help_heading = "The simulator")]
pub struct SimulatorFlags {
    /// builtin (default), mpact, spike, verilator, or fpga (also hw)
    #[arg(long, value_name = "NAME")]
    simulator: Option<OsString>,
    /// Cycles to every external memory, in place of the system's own
    #[arg(long = "coralnpu_memory_latency", value_name = "N")]
    memory_latency: Option<OsString>,
    /// Stop a kernel after N instructions (default 4000000000)
    #[arg(long = "coralnpu_instruction_limit", value_name = "N")]
    instruction_limit: Option<OsString>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "The simulator")]
pub struct StatisticsFlags {
    /// Statistics for each kernel: none (default), pretty or json
    #[arg(long = "coralnpu_stats_format", value_name = "F")]
    stats_format: Option<OsString>,
    /// Append them to this file; - is standard output (default: standard error)
    #[arg(long = "coralnpu_stats_file", value_name = "FILE")]
    stats_file: Option<OsString>,
    /// Add each kernel's peak stack use (stack) or its DMA transfers (dma)
    #[arg(long = "coralnpu_stats_collect", value_name = "LIST")]
    stats_collect: Option<OsString>,
}

impl SimulatorFlags {
    /// The settings for a module that is compiled with `compiler_flags`.
    pub fn settings(&self, statistics: &StatisticsFlags, compiler_flags: &ToolFlags) -> Result<Settings> {
        let given = [
            (settings::SIMULATOR, &self.simulator),
            (settings::MEMORY_LATENCY, &self.memory_latency),
            (settings::INSTRUCTION_LIMIT, &self.instruction_limit),
            (settings::STATS_FORMAT, &statistics.stats_format),
            (settings::STATS_FILE, &statistics.stats_file),
            (settings::STATS_COLLECT, &statistics.stats_collect),
        ];
        resolve(given.into_iter().filter_map(|(key, value)| Some((key, value.clone()?))), compiler_flags)
    }
}

/// Replaces each `--flagfile` with the flags in it.
pub fn expand_flagfiles(given: &[OsString]) -> Result<Vec<OsString>> {
    let mut words = Vec::new();
    given.iter().try_for_each(|word| expand(word, 0, &mut words))?;
    Ok(words)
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

/// Takes the settings out of the flags of `iree-run-module`.
pub fn take_settings(flags: &mut ToolFlags) -> Result<Settings> {
    let mut given = Vec::new();
    for key in KEYS {
        given.extend(flags.value(key.flag)?.map(|value| (key, value)));
    }
    resolve(given, flags)
}

/// Completes the settings from the variables.
fn resolve(given: impl IntoIterator<Item = (Key, OsString)>, others: &ToolFlags) -> Result<Settings> {
    let plain =
        |(key, value): (Key, OsString)| (key, OsStr::from_bytes(unquoted(value.as_bytes())).to_owned());
    let mut settings = Settings::resolve(&Vec::from_iter(given.into_iter().map(plain)), std::env::var_os)?;
    // The module then holds the system, with whatever the other flags have changed in it.
    if others.mentions(system::COMPILER_FLAG) {
        settings.system.clear();
    }
    Ok(settings)
}

/// The `--device` flags of the host's among `devices`. The NPU alone is launched from `local-sync`.
pub fn host_devices(devices: &[OsString]) -> Vec<OsString> {
    let hosts: Vec<_> = devices.iter().filter(|it| !is_npu(it)).map(|it| joined("--device=", it)).collect();
    if hosts.is_empty() && !devices.is_empty() { vec![super::DEVICE_FLAG.into()] } else { hosts }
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
