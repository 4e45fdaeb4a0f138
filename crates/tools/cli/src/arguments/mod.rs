//! The command line. clap parses the flags that a command declares, and the others go to IREE's tools unchanged.

mod line;
mod misuse;
mod tool_flags;
mod values;

pub use self::line::{Line, Passes, flags_of, plugin_flags};
pub use self::misuse::misuse;
pub use self::tool_flags::{ToolFlags, joined};
pub use self::values::{Style, choice, input_file, number, unknown_value};
