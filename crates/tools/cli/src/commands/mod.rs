//! One module for each command.

pub mod check;
pub mod check_gen;
pub mod compile;
mod elf;
pub mod env;
pub mod eval;
pub mod export;
pub mod ktir;
pub mod list_ops;
pub mod opt;
pub mod pic;
pub mod prepare;
pub mod report;
pub mod run;
pub mod systems;
pub mod table;
pub mod verify;

use self::table::Command;
use crate::arguments::Arguments;
use crate::error::Result;

/// Takes out `--format`, and says whether it asks for JSON.
pub fn take_json(arguments: &mut Arguments) -> Result<bool> {
    arguments.choice("--format", &[("text", false), ("json", true)])
}
