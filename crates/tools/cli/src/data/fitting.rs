//! The flags that say how pictures and sounds become an input, and the scaling of values that both share.

use std::ffi::OsStr;

use super::Port;
use crate::arguments::{Arguments, unknown_value};
use crate::error::{Error, Result};
use crate::tensor::Dtype;

pub const SAMPLE_RATES: std::ops::RangeInclusive<u32> = 1000..=384_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fitting {
    pub resize: Option<Resize>,
    pub range: Option<Range>,
    /// For each channel, or one for all. They apply after the range.
    mean: Vec<f64>,
    std: Vec<f64>,
    pub channels_first: Option<bool>,
    pub is_bgr: bool,
    pub sample_rate: Option<u32>,
    /// The samples from one call's window of a sound to the next.
    pub hop: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resize {
    Crop,
    Stretch,
}

/// What the least and the greatest value of a file stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Range {
    Real([f64; 2]),
    /// The least and the greatest stored value.
    Stored,
}

/// The real value is `gain * x + offset`, with a pair for each channel.
pub struct Scaling(Vec<(f64, f64)>);

fn numbers(text: &OsStr) -> Option<Vec<f64>> {
    text.to_str()?.split(',').map(|it| it.trim().parse().ok().filter(|it: &f64| it.is_finite())).collect()
}

impl Fitting {
    pub fn take(arguments: &mut Arguments) -> Result<Self> {
        let range = |text: std::ffi::OsString| match numbers(&text).as_deref() {
            Some(&[low, high]) if low != high => Ok(Range::Real([low, high])),
            _ if text == "stored" => Ok(Range::Stored),
            _ => Err(unknown_value("--range", &text, "LOW,HIGH or stored")),
        };
        let mut list = |flag: &str, is_valid: fn(&f64) -> bool| {
            let Some(text) = arguments.value(flag)? else { return Ok(Vec::new()) };
            let list = numbers(&text).filter(|it| [1, 3].contains(&it.len()) && it.iter().all(is_valid));
            list.ok_or_else(|| {
                unknown_value(flag, &text, "a number, or three with commas; no deviation is 0")
            })
        };
        let (mean, std) = (list("--mean", |_| true)?, list("--std", |it| *it != 0.0)?);
        let fitting = Self {
            mean,
            std,
            range: arguments.value("--range")?.map(range).transpose()?,
            resize: arguments
                .optional_choice("--resize", &[("crop", Resize::Crop), ("stretch", Resize::Stretch)])?,
            channels_first: arguments.optional_choice("--layout", &[("hwc", false), ("chw", true)])?,
            is_bgr: arguments.switch("--bgr"),
            sample_rate: arguments
                .number("--sample-rate", "1000 to 384000", |it| SAMPLE_RATES.contains(it))?,
            hop: arguments.number("--hop", "a number of samples above 0", |&it| it > 0)?,
        };
        if !matches!(fitting.range, Some(Range::Real(_))) && fitting.mean.len() + fitting.std.len() > 0 {
            return Err(Error::Usage(
                "--mean and --std need the --range that they are in: 0,1 or 0,255".into(),
            ));
        }
        Ok(fitting)
    }

    /// For pixels from 0 to 255. The error is the flag that is needed.
    pub fn of_pixels(&self, port: &Port) -> std::result::Result<Scaling, String> {
        let is_bytes = port.ty.element == Dtype::Unsigned(8);
        let is_plain = is_bytes && (port.quantisation.is_none() || port.metadata.scaling.is_some());
        match (self.range, &port.metadata.scaling) {
            // TFLite's libraries give a uint8 input the pixels themselves, whatever its metadata's numbers are.
            (None, _) if is_plain => self.scaling(Some(Range::Stored), [0.0, 255.0], port, ""),
            (None, Some([mean, std])) => Ok(Scaling::standardised((1.0, 0.0), mean, std)),
            (range, _) => self.scaling(range, [0.0, 255.0], port, "black and white"),
        }
    }

    /// For samples from -1 up to 1, which the last step of 16 bits does not reach.
    pub fn of_samples(&self, port: &Port) -> std::result::Result<Scaling, String> {
        let is_pcm = port.ty.element == Dtype::Integer(16) && port.quantisation.is_none();
        let is_real = port.metadata.sample_rate.is_some();
        let range =
            self.range.or(is_pcm.then_some(Range::Stored)).or(is_real.then_some(Range::Real([-1.0, 1.0])));
        let steps =
            port.stored_range().filter(|_| range == Some(Range::Stored)).map(|[low, high]| high - low + 1.0);
        let top = steps.map_or(1.0, |steps| 1.0 - 2.0 / steps);
        self.scaling(range, [-1.0, top], port, "the lowest and the highest sample")
    }

    fn scaling(
        &self,
        range: Option<Range>,
        [least, most]: [f64; 2],
        port: &Port,
        ends: &str,
    ) -> std::result::Result<Scaling, String> {
        let [low, high] = match (range, port.stored_range()) {
            (Some(Range::Real(ends)), _) => ends,
            (Some(Range::Stored), Some(stored)) => stored.map(|it| port.real(it)),
            _ => {
                let held = port.real_range().map(|range| format!(" (input {:?} holds {range})", port.name));
                return Err(format!(
                    "--range=LOW,HIGH, the real values of {ends}{}",
                    held.unwrap_or_default()
                ));
            }
        };
        let gain = (high - low) / (most - least);
        Ok(Scaling::standardised((gain, low - gain * least), &self.mean, &self.std))
    }
}

impl Scaling {
    fn standardised((gain, offset): (f64, f64), mean: &[f64], std: &[f64]) -> Self {
        let of_channel = |channel: usize| {
            let own = |all: &[f64], default| all.get(channel).or(all.first()).copied().unwrap_or(default);
            (gain / own(std, 1.0), (offset - own(mean, 0.0)) / own(std, 1.0))
        };
        Self((0..mean.len().max(std.len()).max(1)).map(of_channel).collect())
    }

    pub fn channels(&self) -> usize {
        self.0.len()
    }

    pub fn real(&self, value: f64, channel: usize) -> f64 {
        let (gain, offset) = self.0[channel % self.0.len()];
        gain * value + offset
    }
}
