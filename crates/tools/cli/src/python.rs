//! Runs the scripts that need a Python library: the importer of ONNX, and the references of `verify`.

use std::ffi::OsStr;
use std::fs;

use crate::error::{AtPath, Result};
use crate::process::{capture, print_err};
use crate::scratch::Scratch;
use crate::toolchain::{Package, Tools};

pub const ONNX_IMPORTER: Package = Package::libraries(include_str!("../../../../third_party/onnx.txt"));
pub const ONNX_RUNTIME: Package = Package::libraries(include_str!("../../../../third_party/onnxruntime.txt"));
pub const TFLITE_MICRO: Package =
    Package::libraries(include_str!("../../../../third_party/tflite-micro.txt"));
pub const LITERT: Package = Package::libraries(include_str!("../../../../third_party/litert.txt"));

/// What the scripts share.
const MODULES: [(&str, &str); 2] = [
    ("onnx_weights.py", include_str!("source/onnx/onnx_weights.py")),
    ("results.py", include_str!("commands/verify/results.py")),
];

/// Longer causes are cut: a library may quote a whole node.
const MAX_CAUSE_CHARS: usize = 400;

pub struct Script {
    pub package: &'static Package,
    pub text: &'static str,
}

impl Script {
    /// Gives what the script printed, or the cause of its failure.
    pub fn run(
        &self,
        iree: &Tools,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        activity: &str,
        verbose: bool,
    ) -> Result<std::result::Result<Vec<u8>, String>> {
        let folder = Scratch::new()?;
        // Python runs a folder by this file, and then also finds the modules beside it.
        let script = folder.path().join("__main__.py");
        fs::write(&script, self.text).at(&script)?;
        for (name, text) in MODULES {
            fs::write(folder.path().join(name), text).at(folder.path())?;
        }
        let mut python = self.package.python(iree)?;
        // Isolated, so that no module of the user's stands in for a library.
        let finished =
            capture(python.args(["-I", "-X", "utf8"]).arg(folder.path()).args(arguments), activity, verbose)?;
        if verbose {
            print_err(&finished.stderr);
        }
        if finished.status.success() {
            return Ok(Ok(finished.stdout));
        }
        let ending = || if finished.has_crashed() { "it crashed".into() } else { finished.ending() };
        Ok(Err(cause(&finished.stderr).unwrap_or_else(ending)))
    }
}

/// The exception's message, or else the first line.
fn cause(stderr: &str) -> Option<String> {
    let (logged, traceback) =
        stderr.rsplit_once("Traceback (most recent call last):\n").unwrap_or((stderr, ""));
    let message = traceback.lines().skip_while(|line| line.starts_with(' ')).collect::<Vec<_>>().join(" ");
    let message = message.split_once(": ").map_or(&*message, |(_, message)| message);
    let logged = logged.lines().find(|line| !line.trim().is_empty()).filter(|_| message.is_empty());
    let words: Vec<_> = logged.unwrap_or(message).split_whitespace().collect();
    (!words.is_empty()).then(|| words.join(" ").chars().take(MAX_CAUSE_CHARS).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_the_exceptions_message_or_else_the_first_line() {
        let stderr =
            "hm\nTraceback (most recent call last):\n  File \"s.py\"\n    main()\na.Error: no\n such: file\n";
        assert_eq!(cause(stderr).unwrap(), "no such: file");
        assert_eq!(cause("\nno batch\nmore\n").unwrap(), "no batch");
        assert_eq!(cause(""), None);
    }
}
