//! The flags of one compile: the targets' own, then the user's.

use std::env::{self, VarError};
use std::path::Path;

use crate::error::{Code, Result};
use crate::options::{Options, Targets};

const VARIABLE: &str = "IREE_PJRT_IREE_COMPILER_OPTIONS";

const HOST_DEVICE: &str = "--iree-hal-target-device=local";
const NPU_DEVICE: &str = "--iree-hal-target-device=coralnpu";

const DEFAULTS: [&str; 5] = [
    "--iree-input-type=stablehlo",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    // A cached module then suits every machine that shares the cache.
    "--iree-llvmcpu-target-cpu=generic",
    // The types of arguments and results are JAX's to choose.
    "--iree-input-demote-f64-to-f32=false",
    "--iree-execution-model=async-internal",
];

pub struct Flags(pub Vec<String>);

impl Flags {
    pub fn new(options: &Options) -> Result<Self> {
        let bad = |cause| Code::InvalidArgument.because(format!("{VARIABLE} {cause}"));
        let mut chosen = match env::var(VARIABLE) {
            Ok(line) => shlex::split(&line).ok_or_else(|| bad("has an unclosed quote"))?,
            Err(VarError::NotPresent) => Vec::new(),
            Err(VarError::NotUnicode(_)) => return Err(bad("is not UTF-8")),
        };
        // A function's own option replaces the variable's.
        chosen.retain(|flag| options.flags.iter().all(|own| name(own) != name(flag)));
        chosen.extend_from_slice(&options.flags);
        Ok(Self::with_defaults(options.targets, Self(chosen)))
    }

    fn with_defaults(targets: Targets, chosen: Self) -> Self {
        let devices: &[_] = match targets {
            _ if chosen.has("iree-hal-target-backends") => &[],
            Targets::Host => &[HOST_DEVICE],
            Targets::Npu => &[NPU_DEVICE],
            Targets::Both => &[HOST_DEVICE, NPU_DEVICE],
        };
        let defaults = devices.iter().chain(&DEFAULTS).filter(|flag| !chosen.has(name(flag)));
        Self(defaults.map(|&flag| flag.to_owned()).chain(chosen.0.iter().cloned()).collect())
    }

    pub fn has(&self, wanted: &str) -> bool {
        self.0.iter().any(|flag| name(flag) == wanted)
    }

    pub fn value(&self, wanted: &str) -> Option<&str> {
        self.0.iter().rfind(|flag| name(flag) == wanted).map(|flag| value(flag))
    }

    /// Whether the compile prints or writes something, which a cached module would not.
    pub fn have_side_effects(&self) -> bool {
        let words = ["dump", "print", "report", "remark", "timing", "statistics"];
        self.0.iter().any(|flag| words.iter().any(|word| name(flag).contains(word)))
    }

    /// The files that the flags name, such as a linker script.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|flag| Path::new(value(flag).trim_start_matches('@'))).filter(|path| path.is_file())
    }
}

fn name(flag: &str) -> &str {
    flag.split_once('=').map_or(flag, |(name, _)| name).trim_start_matches('-')
}

/// A word with no `=` may be the value of the flag before it.
fn value(flag: &str) -> &str {
    flag.split_once('=').map_or(flag, |(_, value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(targets: Targets, chosen: &str) -> Flags {
        Flags::with_defaults(targets, Flags(shlex::split(chosen).unwrap()))
    }

    #[test]
    fn a_users_flag_replaces_the_default() {
        let chosen = flags(Targets::Both, "--iree-llvmcpu-target-cpu=znver4");
        assert_eq!(chosen.0.iter().filter(|flag| flag.contains("target-cpu")).count(), 1);
        assert_eq!(chosen.value("iree-llvmcpu-target-cpu"), Some("znver4"));
        assert!(chosen.has("iree-hal-target-device"));
        assert!(!flags(Targets::Npu, "--iree-hal-target-backends=coralnpu").has("iree-hal-target-device"));
    }

    #[test]
    fn only_a_flags_name_gives_it_a_side_effect() {
        assert!(flags(Targets::Npu, "--coralnpu-dump-kernels-to=kernels").have_side_effects());
        assert!(!flags(Targets::Npu, "--coralnpu-linker-script-path=dump/a.ld").have_side_effects());
    }
}
