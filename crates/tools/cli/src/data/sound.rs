//! A sound as an input: one channel at the model's rate, in one window or in one for each call.

use hound::{SampleFormat, WavReader};
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler};

use super::fitting::{Resize, SAMPLE_RATES};
use super::{Fitted, Fitting, Misfit, Port};
use crate::seeded::MAX_BYTES;

pub const MAGIC: &[u8] = b"RIFF";

/// After resampling. It is over an hour at 16 kHz.
const MAX_SAMPLES: usize = 1 << 26;

pub struct Sound {
    rate: u32,
    /// The mean of its channels, from -1 to 1.
    samples: Vec<f32>,
}

impl Sound {
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        let damaged =
            |cause: hound::Error| format!("is damaged, or is not a WAV sound of integers or floats: {cause}");
        let mut reader = WavReader::new(bytes).map_err(damaged)?;
        let spec = reader.spec();
        let all: Result<Vec<f32>, _> = match spec.sample_format {
            SampleFormat::Float => reader.samples().collect(),
            SampleFormat::Int => {
                let full = 2f32.powi(i32::from(spec.bits_per_sample) - 1);
                reader.samples::<i32>().map(|sample| sample.map(|it| it as f32 / full)).collect()
            }
        };
        let all = all.map_err(damaged)?;
        let frames = all.chunks_exact(spec.channels.into());
        let samples: Vec<_> = frames.map(|frame| frame.iter().sum::<f32>() / frame.len() as f32).collect();
        match samples.iter().position(|sample| !sample.is_finite()) {
            _ if samples.is_empty() => Err("has no samples".into()),
            _ if !SAMPLE_RATES.contains(&spec.sample_rate) => {
                Err(format!("has {} samples a second; the limits are 1000 and 384000", spec.sample_rate))
            }
            Some(index) => Err(format!("is damaged: sample {index} is not a number")),
            None => Ok(Self { rate: spec.sample_rate, samples }),
        }
    }

    fn at_rate(&self, rate: u32) -> Result<Vec<f32>, Box<dyn std::error::Error>> {
        if self.samples.len() * rate as usize / self.rate as usize > MAX_SAMPLES {
            return Err(format!("is longer than the limit of {MAX_SAMPLES} samples").into());
        }
        if rate == self.rate {
            return Ok(self.samples.clone());
        }
        let mut resampler = Fft::<f32>::new(self.rate as usize, rate as usize, 1024, 1, FixedSync::Input)?;
        let input = InterleavedSlice::new(&self.samples, 1, self.samples.len())?;
        Ok(resampler.process_all(&input, self.samples.len(), None)?.take_data())
    }

    pub fn fit(&self, port: &Port, fitting: &Fitting) -> Result<Fitted, Misfit> {
        let (name, ty) = (&port.name, &port.ty);
        let mut long_axes = (0..ty.shape.len()).rev().filter(|&axis| ty.shape[axis] != Some(1));
        // A dynamic batch is 1.
        let (Some(axis), None) = (long_axes.next(), long_axes.find(|&it| it > 0 || ty.shape[0].is_some()))
        else {
            return Err(Misfit::Other(format!(
                "is a sound, and input {name:?} is {ty}, which is not a row of samples; if the model takes \
                 features such as a spectrogram, give those as an array"
            )));
        };
        let rate = fitting.sample_rate.or(port.metadata.sample_rate.filter(|it| SAMPLE_RATES.contains(it)));
        let samples =
            rate.map(|rate| self.at_rate(rate)).transpose().map_err(|it| Misfit::Other(it.to_string()))?;
        let length = samples.as_ref().map(Vec::len);
        let window = ty.shape[axis].or(length).unwrap_or(0);

        let mut flags = Vec::from_iter(rate.is_none().then(|| {
            format!("--sample-rate=HZ, the rate that the model was trained on (the file's is {})", self.rate)
        }));
        let is_cut = fitting.hop.is_some() || fitting.resize == Some(Resize::Crop);
        flags.extend(length.filter(|&length| length != window && !is_cut).map(|length| {
            format!(
                "--resize=crop, or --hop=N for a call every N samples, since it has {length} and the model \
                 takes {window}"
            )
        }));
        let (samples, scaling) = match (samples, fitting.of_samples(port)) {
            (Some(samples), Ok(scaling)) if flags.is_empty() => (samples, scaling),
            (_, scaling) => return Err(Misfit::Flags(flags.into_iter().chain(scaling.err()).collect())),
        };

        let mut shape: Vec<_> = ty.shape.iter().map(|size| size.unwrap_or(1)).collect();
        shape[axis] = window;
        let calls = fitting.hop.map(|hop| 1 + samples.len().saturating_sub(window) / hop);
        shape.splice(..0, calls);
        let (calls, hop) = (calls.unwrap_or(1), fitting.hop.unwrap_or(0));
        if calls.saturating_mul(window).saturating_mul(ty.element.bytes()) > MAX_BYTES {
            return Err(Misfit::Other(format!("has {calls} windows, which is above the limit of 1 GiB")));
        }
        let positions = (0..calls).flat_map(|call| call * hop..call * hop + window);
        let real = |position: usize| scaling.real(samples.get(position).map_or(0.0, |&it| it.into()), 0);
        Ok(port.store(shape, positions.map(real)))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    #[test]
    fn a_damaged_file_is_refused_or_gives_no_more_than_it_holds() {
        let spec = hound::WavSpec {
            channels: 2,
            sample_rate: 8000,
            bits_per_sample: 16,
            sample_format: SampleFormat::Int,
        };
        let mut file = Cursor::new(Vec::new());
        let mut writer = hound::WavWriter::new(&mut file, spec).unwrap();
        [16384i16, 0].repeat(8).into_iter().for_each(|sample| writer.write_sample(sample).unwrap());
        writer.finalize().unwrap();
        let (file, mut rng) = (file.into_inner(), fastrand::Rng::with_seed(0));
        assert_eq!(Sound::read(&file).unwrap().samples, [0.25; 8]);
        assert!((0..file.len()).all(|length| Sound::read(&file[..length]).is_err()));
        for _ in 0..20_000 {
            let mut bytes = file.clone();
            bytes[rng.usize(..44)] = rng.u8(..);
            assert!(Sound::read(&bytes).map_or(0, |sound| sound.samples.len()) <= 32);
        }
    }
}
