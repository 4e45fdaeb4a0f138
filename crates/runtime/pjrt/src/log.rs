//! Lines on standard error, as many as `IREE_PJRT_LOG_LEVEL` asks for.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};

use crate::error::{Code, Result};

const VARIABLE: &str = "IREE_PJRT_LOG_LEVEL";

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

impl Level {
    pub fn from_environment() -> Result<Self> {
        let value = env::var_os(VARIABLE).unwrap_or_default();
        match value.to_string_lossy().trim().to_ascii_uppercase().as_str() {
            "DEBUG" => Ok(Self::Debug),
            "INFO" => Ok(Self::Info),
            "" | "WARN" | "WARNING" => Ok(Self::Warning),
            "ERROR" => Ok(Self::Error),
            _ => Err(Code::InvalidArgument
                .because(format!("{VARIABLE} is {value:?}; it must be DEBUG, INFO, WARNING or ERROR"))),
        }
    }

    pub fn log(self, line: impl Display) {
        if Self::from_environment().is_ok_and(|least| self >= least) {
            // A closed standard error is no reason to fail.
            let _ = io::stderr().write_all(format!("coralnpu: {line}\n").as_bytes());
        }
    }
}
