//! The `coralnpu` command: it drives stock IREE's tools, with the plugin and the runtime library loaded.
#![forbid(unsafe_code)]

mod arguments;
mod commands;
mod compiler;
mod data;
mod diagnostics;
mod dtype;
mod error;
mod files;
mod formats;
mod interrupt;
mod launchers;
mod layers;
mod mlir;
mod outputs;
mod process;
mod python;
mod runner;
mod scratch;
mod seeded;
mod source;
mod system;
mod tensor;
mod toolchain;

use std::env;
use std::process::ExitCode;

use coralnpu_stats::ERROR_PREFIX;

use crate::arguments::ToolFlags;
use crate::commands::table;
use crate::error::Error;
use crate::process::print_err;

fn main() -> ExitCode {
    let mut words = env::args_os();
    let launcher = launchers::named(&words.next().unwrap_or_default());
    let outcome = match launcher {
        Some(name) => launchers::run(name, ToolFlags::new(words.collect())),
        None => table::run(words.collect()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Exit(status)) => ExitCode::from(status),
        Err(error) => {
            let mut message = error.to_string();
            if matches!(error, Error::File { .. } | Error::Tool(_)) {
                scratch::note_lack_of_room(&mut message);
            }
            print_err(format!("{ERROR_PREFIX}{}\n", message.replace(['\n', '\r'], " ")));
            if let Error::InSource { excerpt, .. } = &error {
                print_err(excerpt);
            }
            // IREE's tools end with 1 on a bad flag too.
            ExitCode::from(if matches!(error, Error::Usage(_)) && launcher.is_none() { 2 } else { 1 })
        }
    }
}
