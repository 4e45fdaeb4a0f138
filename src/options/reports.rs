//! The flags that ask for Google's reports.

use std::path::PathBuf;

use coralnpu_inspect::report::Format;

use super::OptionError;
use super::settings::{Setting, Settings};

#[derive(Clone, Debug)]
pub struct Reports {
    pub affinity: Option<Request<ProfileFormat>>,
    pub registers: Option<Request<Format>>,
    /// A regular expression, which may be invalid.
    pub register_filter: String,
    pub metrics: Option<Request<Format>>,
}

#[derive(Clone, Debug)]
pub struct Request<F> {
    pub format: F,
    pub destination: Destination,
}

#[derive(Clone, Copy, Debug)]
pub enum ProfileFormat {
    Common(Format),
    Csv,
}

#[derive(Clone, Debug)]
pub enum Destination {
    StandardError,
    StandardOutput,
    Path(PathBuf),
}

impl Destination {
    pub fn new(setting: &Setting) -> Self {
        match setting.text() {
            "" => Self::StandardError,
            "-" => Self::StandardOutput,
            path => Self::Path(path.into()),
        }
    }
}

impl Reports {
    pub fn parse(settings: &Settings) -> Result<Self, OptionError> {
        let common = [("none", None), ("pretty", Some(Format::Pretty)), ("json", Some(Format::Json))];
        let profile = [
            ("none", None),
            ("pretty", Some(ProfileFormat::Common(Format::Pretty))),
            ("verbose", Some(ProfileFormat::Common(Format::Pretty))),
            ("csv", Some(ProfileFormat::Csv)),
            ("json", Some(ProfileFormat::Common(Format::Json))),
        ];
        let get = |name| settings.get(name);
        Ok(Self {
            affinity: request(
                get("dump-affinity-profile-format"),
                &profile,
                get("dump-affinity-profile-file"),
            )?,
            registers: request(
                get("dump-register-allocation-report-format"),
                &common,
                get("dump-register-allocation-report-dir"),
            )?,
            register_filter: get("dump-register-allocation-report-filter").text().to_owned(),
            metrics: request(get("dump-metrics-format"), &common, get("dump-metrics-dir"))?,
        })
    }
}

fn request<F: Copy>(
    format: &Setting,
    choices: &[(&str, Option<F>)],
    place: &Setting,
) -> Result<Option<Request<F>>, OptionError> {
    Ok(format.choice(choices)?.map(|format| Request { format, destination: Destination::new(place) }))
}
