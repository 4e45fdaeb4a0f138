//! Storage for the plugin's flags, which IREE's parsers write into.

use std::ffi::c_void;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::shim::{self, IreeString};
use crate::options::{FLAGS, Flag, Kind, OptionError, Options, Settings};

/// The values on the command line, or the defaults where there is none.
pub static COMMAND_LINE: LazyLock<FlagValues> =
    LazyLock::new(|| FlagValues(FLAGS.iter().map(|flag| Value::new(flag, None)).collect()));

/// IREE keeps pointers to these.
static DESCRIPTIONS: LazyLock<Vec<String>> = LazyLock::new(|| FLAGS.iter().map(Flag::description).collect());

/// One value for each of [`FLAGS`]. They stay where they are, as IREE points at them.
pub struct FlagValues(Box<[Value]>);

enum Value {
    Text { text: IreeString, given: AtomicBool },
    Switch(AtomicBool),
}

impl Value {
    fn new(flag: &Flag, given: Option<&str>) -> Self {
        let text = given.unwrap_or(flag.default);
        match flag.kind {
            Kind::Bool => Self::Switch((text == "true").into()),
            _ => Self::Text { text: IreeString::new(text), given: given.is_some().into() },
        }
    }

    /// The text, unless the flag is known to be absent.
    fn given(&self) -> Option<String> {
        match self {
            Self::Text { text, given } => given.load(Ordering::Relaxed).then(|| text.get()),
            Self::Switch(on) => Some(on.load(Ordering::Relaxed).to_string()),
        }
    }
}

impl FlagValues {
    pub fn duplicate(&self) -> Self {
        let copy = |(flag, value): (&Flag, &Value)| Value::new(flag, value.given().as_deref());
        Self(FLAGS.iter().zip(&self.0).map(copy).collect())
    }

    /// # Safety
    /// `binder` must be an `OptionsBinder` that parses no flags after these values are dropped.
    pub unsafe fn bind(&self, binder: *mut c_void) {
        for ((flag, help), value) in FLAGS.iter().zip(&*DESCRIPTIONS).zip(&self.0) {
            // SAFETY: the caller vouches for the binder.
            unsafe {
                match value {
                    Value::Text { text, given } => text.bind(binder, flag.name, given, help),
                    Value::Switch(on) => shim::bind_switch(binder, flag.name, on, help),
                }
            }
        }
    }

    pub fn parse(&self) -> Result<Options, OptionError> {
        Options::parse(&Settings::new(self.0.iter().map(Value::given)))
    }
}
