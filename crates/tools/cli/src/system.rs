//! `--system`, which is the plugin's flag for a model that is compiled, and the runtime's for a stored module.

use std::ffi::OsString;

use coralnpu_stats::settings::SYSTEM;
use coralnpu_target::Target;

use crate::arguments::{Arguments, joined};
use crate::error::Result;

pub const COMPILER_FLAG: &str = "--coralnpu-system";

/// Spells `--system` as the plugin does, so that it goes wherever the compiler's flags go.
pub fn respell(arguments: &mut Arguments) -> Result<()> {
    let system = arguments.value(SYSTEM.flag)?;
    arguments.extend(system.map(|system| joined(format!("{COMPILER_FLAG}="), system)));
    Ok(())
}

/// The system that the compiler's flags name, before any other flag changes it.
pub fn named_in(flags: &Arguments) -> Result<Option<Target>> {
    let name = flags.clone().value(COMPILER_FLAG)?.filter(|name| !name.is_empty());
    Ok(name.map(coralnpu_system::load).transpose()?)
}

/// Takes the system out of the compiler's flags, for a module that is not compiled again.
pub fn take_for_runtime(flags: &mut Arguments, system: &mut OsString) -> Result<()> {
    named_in(flags)?;
    if let Some(name) = flags.value(COMPILER_FLAG)? {
        *system = name;
    }
    Ok(())
}
