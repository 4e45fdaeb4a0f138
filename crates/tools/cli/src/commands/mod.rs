//! One module for each command.

pub mod check;
pub mod check_gen;
pub mod compile;
pub mod completions;
mod elf;
pub mod env;
pub mod eval;
pub mod export;
pub mod ktir;
pub mod list_ops;
pub mod opt;
mod pic;
pub mod prepare;
pub mod report;
pub mod run;
pub mod systems;
pub mod table;
pub mod verify;

use self::table::Command;
