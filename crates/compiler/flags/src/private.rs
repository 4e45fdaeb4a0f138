//! The variables by which the command tells the plugin about the user's file. They are no public interface.

/// The edited copy that IREE reads.
pub const COPY: &str = "CORALNPU_PRIVATE_COPY";

/// The file that it is a copy of.
pub const ORIGINAL: &str = "CORALNPU_PRIVATE_ORIGINAL";

/// The file, if its module is to be kept.
pub const STORED: &str = "CORALNPU_PRIVATE_STORED";

/// Where to write what the report shows of the layers and their plans.
pub const FACTS: &str = "CORALNPU_PRIVATE_FACTS";

pub fn read(variable: &str) -> Option<String> {
    std::env::var_os(variable).map(|value| value.to_string_lossy().into_owned())
}
