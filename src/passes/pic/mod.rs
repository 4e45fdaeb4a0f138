//! The passes of the `pic` dialect, in their order. They run before IREE converts its input.
//!
//! A module with a `pic.main` is a program. It ends as image functions in `linalg`, and the rest of it as data for
//! the command's interpreter. In any other module, each function is lowered where it stands.

mod canonicalize;
mod filters_to_convolution;
mod lower;
mod outline;
mod profile;
mod reader;
mod store_program;
mod tile;

use std::sync::{Arc, OnceLock};

use coralnpu_mlir::pass::PassList;
use coralnpu_mlir::{Attribute, Module, Operation};
use coralnpu_pic::weights::Filter;

use super::Pass;
use crate::dialect::pic::{LEVEL, MAIN, PROFILE, mnemonic};
use crate::options::{OptionError, Options};

const FUNCTION: &str = "func.func";
const CALL: &str = "func.call";

/// Whether a compilation of a module runs a pass.
type Condition = fn(&Module<'_>) -> bool;

pub static PASSES: [(&Pass, Condition); 7] = [
    (&canonicalize::PASS, |module| level(module) >= 1),
    (&profile::PASS, |module| module.operation().attribute(PROFILE).is_some()),
    (&filters_to_convolution::PASS, |_| true),
    (&outline::PASS, |_| true),
    (&store_program::PASS, |_| true),
    (&tile::PASS, |_| true),
    (&lower::PASS, |_| true),
];

pub fn schedule(list: PassList, options: &Result<Options, OptionError>) {
    // Any other input pays for one look at its ops.
    let is_ours = Arc::new(OnceLock::new());
    for &(pass, is_wanted) in &PASSES {
        let is_ours = is_ours.clone();
        pass.schedule(list, options, move |module| {
            let look = || module.operation().attribute(MAIN).is_some() || !users(module).is_empty();
            *is_ours.get_or_init(look) && is_wanted(module)
        });
    }
}

fn level(module: &Module<'_>) -> i64 {
    module.operation().attribute(LEVEL).and_then(Attribute::as_integer).unwrap_or(2)
}

fn functions<'m>(module: &'m Module<'_>) -> Vec<Operation<'m>> {
    module.operation().children().into_iter().filter(|op| op.name() == FUNCTION).collect()
}

/// The functions that have an op of the dialect.
fn users<'m>(module: &'m Module<'_>) -> Vec<Operation<'m>> {
    let is_user = |function: &Operation| function.walk().iter().any(|op| op.name().starts_with("pic."));
    functions(module).into_iter().filter(is_user).collect()
}

fn ops_of_users<'m>(module: &'m Module<'_>) -> Vec<Operation<'m>> {
    users(module).into_iter().flat_map(Operation::walk).collect()
}

/// Erases the constants that nothing uses.
fn erase_unused_constants<'m>(module: &'m Module<'_>, ops: impl IntoIterator<Item = Operation<'m>>) {
    let unused = ops.into_iter().filter(|op| op.name() == "arith.constant" && op.is_unused());
    unused.for_each(|op| module.erase(op));
}

/// The builtin that an image op was in the source. A filter keeps its name in its location.
fn builtin_of(op: Operation<'_>) -> String {
    op.location()
        .name()
        .filter(|name| Filter::named(name).is_some())
        .unwrap_or_else(|| mnemonic(op).to_owned())
}
