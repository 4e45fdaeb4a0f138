//! The `--coralnpu-*` flags, which `docs/flags.md` describes.

mod export;
mod linking;
mod reports;
mod settings;
mod target;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

pub use coralnpu_flags::{FLAGS, Flag, Kind};
use coralnpu_target::Target;

pub use self::export::Export;
pub use self::linking::Linking;
pub use self::reports::{Destination, ProfileFormat, Reports, Request};
pub use self::settings::{OptionError, Settings};

#[derive(Clone, Debug)]
pub struct Options {
    pub target: Target,
    pub abi: String,
    pub threshold: f64,
    /// Whether tuned code is used where it applies.
    pub tuned: bool,
    /// Whether `tanh`, `exp` and `erf` may be approximated.
    pub fast_math: bool,
    pub batch: Option<usize>,
    pub kernels_directory: Option<PathBuf>,
    pub placement: Option<Destination>,
    pub export: Option<Export>,
    pub plan: Option<Destination>,
    pub linking: Linking,
    pub reports: Reports,
    debug: bool,
}

impl Options {
    pub fn parse(settings: &Settings) -> Result<Self, OptionError> {
        let target = target::parse(settings)?;
        let (abi, threshold) = (settings.get("target-abi"), settings.get("roofline-speedup-threshold"));
        let (batch, placement) = (settings.get("batch"), settings.get("dump-placement-to"));
        if abi.choice(&[("ilp32", false), ("ilp32f", true)])? && !target.features.f {
            return Err(abi.error("it needs the feature +f"));
        }
        let export = Export::parse(settings)?;
        // Firmware has no host to leave a layer on.
        let least_speedup = if export.is_some() && !threshold.is_given() { "0" } else { threshold.text() };
        Ok(Self {
            target,
            abi: abi.text().to_owned(),
            threshold: (least_speedup.trim().parse::<f64>().ok())
                .filter(|threshold| threshold.is_finite() && *threshold >= 0.0)
                .ok_or_else(|| threshold.error("expected a number that is 0 or more"))?,
            tuned: settings.get("codegen").choice(&[("tuned", true), ("general", false)])?,
            fast_math: settings.get("fast-math").is_on(),
            batch: (batch.text().trim().parse::<u16>().map(|size| (size > 0).then_some(size.into())))
                .map_err(|_| batch.error("expected 0 to 65535"))?,
            kernels_directory: settings.get("dump-kernels-to").path(),
            placement: placement.is_given().then(|| Destination::new(placement)),
            export,
            plan: Some(settings.get("dump-plan-to")).filter(|it| it.is_given()).map(Destination::new),
            linking: Linking::parse(settings)?,
            reports: Reports::parse(settings)?,
            debug: settings.get("debug").is_on(),
        })
    }

    /// Writes one line of `--coralnpu-debug`.
    pub fn trace(&self, message: impl Display) {
        if self.debug {
            let _ = writeln!(io::stderr().lock(), "[coralnpu] {message}");
        }
    }
}
