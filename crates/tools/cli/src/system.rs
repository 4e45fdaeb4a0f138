//! `--system`, which is the plugin's flag for a model that is compiled, and the runtime's for a stored module.

use std::ffi::OsString;

use coralnpu_target::Target;

use crate::arguments::{ToolFlags, joined};
use crate::error::Result;

pub const COMPILER_FLAG: &str = "--coralnpu-system";

/// Spells each `--system` as the plugin does, so that it goes wherever the compiler's flags go.
pub fn respelled(systems: &[OsString]) -> impl Iterator<Item = OsString> {
    systems.iter().map(|system| joined(format!("{COMPILER_FLAG}="), system))
}

/// The system that the compiler's flags name, before any other flag changes it.
pub fn named_in(flags: &ToolFlags) -> Result<Option<Target>> {
    let name = flags.clone().value(COMPILER_FLAG)?.filter(|name| !name.is_empty());
    Ok(name.map(coralnpu_system::load).transpose()?)
}

/// What a message says that a model needs and a system lacks, if it is about that.
pub fn lack_of_memory(message: &str) -> Option<String> {
    let (_, need) = message.split_once("does not fit the system '")?.1.split_once("': ")?;
    Some(format!("it does not fit: {need}"))
}

/// Takes the system out of the compiler's flags, for a module that is not compiled again.
pub fn take_for_runtime(flags: &mut ToolFlags, system: &mut OsString) -> Result<()> {
    named_in(flags)?;
    if let Some(name) = flags.value(COMPILER_FLAG)? {
        *system = name;
    }
    Ok(())
}
