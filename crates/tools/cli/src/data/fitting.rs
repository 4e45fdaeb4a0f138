//! The flags that say how pictures and sounds become an input, and the scaling of values that both share.

use clap::{Args, ValueEnum};

use super::Port;
use crate::arguments::{choice, number};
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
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

#[derive(Args)]
#[command(next_help_heading = "Pictures and sounds (asked for unless the model's metadata settles them)")]
pub struct FittingFlags {
    /// For a picture of another size. crop keeps the middle, and cuts or pads a sound's end
    #[arg(long, value_name = "HOW")]
    resize: Option<Resize>,
    /// The real values of black and white, or of the lowest and the highest sample; stored spreads them over all
    /// stored values. With it, a uint8 array holds pixels
    #[arg(long, value_name = "LOW,HIGH|stored", value_parser = range)]
    range: Option<Range>,
    /// Subtracted after the range: one number for all channels, or three
    #[arg(long, value_name = "M,M,M", value_parser = |text: &str| for_channels(text, |_| true))]
    mean: Option<ForChannels>,
    /// The divisor after that
    #[arg(long, value_name = "S,S,S", value_parser = |text: &str| for_channels(text, |it| *it != 0.0))]
    std: Option<ForChannels>,
    /// The model takes blue first
    #[arg(long)]
    bgr: bool,
    /// Where the channels are, if the input's shape leaves that open
    #[arg(long = "layout", value_name = "ORDER", value_parser = choice([("hwc", false), ("chw", true)]))]
    channels_first: Option<bool>,
    /// The rate that the model takes. A sound at another is resampled
    #[arg(long, value_name = "HZ", value_parser = number("1000 to 384000", |it: &u32| SAMPLE_RATES.contains(it)))]
    sample_rate: Option<u32>,
    /// Make a call for a window of a sound every N samples
    #[arg(long, value_name = "N", value_parser = number("a number of samples above 0", |&it: &usize| it > 0))]
    hop: Option<usize>,
}

/// The value of one flag. Under its own name, clap would take a `Vec` for a repeated flag.
type ForChannels = Vec<f64>;

fn numbers(text: &str) -> Option<Vec<f64>> {
    text.split(',').map(|it| it.trim().parse().ok().filter(|it: &f64| it.is_finite())).collect()
}

fn range(text: &str) -> std::result::Result<Range, &'static str> {
    match numbers(text).as_deref() {
        Some(&[low, high]) if low != high => Ok(Range::Real([low, high])),
        _ if text == "stored" => Ok(Range::Stored),
        _ => Err("LOW,HIGH or stored"),
    }
}

fn for_channels(text: &str, is_valid: fn(&f64) -> bool) -> std::result::Result<ForChannels, &'static str> {
    let list = numbers(text).filter(|it| [1, 3].contains(&it.len()) && it.iter().all(is_valid));
    list.ok_or("a number, or three with commas; no deviation is 0")
}

impl FittingFlags {
    pub fn fitting(&self) -> Result<Fitting> {
        let &Self { resize, range, bgr: is_bgr, channels_first, sample_rate, hop, .. } = self;
        let [mean, std] = [&self.mean, &self.std].map(|list| list.clone().unwrap_or_default());
        if !matches!(range, Some(Range::Real(_))) && mean.len() + std.len() > 0 {
            return Err(Error::Usage(
                "--mean and --std need the --range that they are in: 0,1 or 0,255".into(),
            ));
        }
        Ok(Fitting { resize, range, mean, std, channels_first, is_bgr, sample_rate, hop })
    }
}

impl Fitting {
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
