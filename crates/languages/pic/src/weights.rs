//! The kernels of the five filters, and the fixed-point weights that stand for a kernel.
//!
//! All image arithmetic is in integers, so that every device gives the same bytes. The weights are as precise as
//! it takes to stay within one level of the exact sum, and exact where the kernel's are integers.

use serde::{Deserialize, Serialize};

use crate::limits::Limit;

/// The fraction bits of a two-dimensional kernel that is built at run time.
pub const GRID_SHIFT: u32 = 12;

/// The same for a separable kernel: the most with which its second pass fits 31 bits.
pub const LINE_SHIFT: u32 = 19;

/// The fraction bits that are kept between the two passes of a separable kernel.
pub const BETWEEN_PASSES_SHIFT: u32 = 4;

/// How many levels a sum may be off by. Below 1, truncating it gives at most the next byte.
const GRID_ERROR: f64 = 0.25;
const LINE_ERROR: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    Sharpen,
    BoxBlur,
    GaussianBlur,
    EdgeDetect,
    Emboss,
}

/// Weights that count units of `2^-shift`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fixed {
    pub taps: Vec<i64>,
    pub shift: u32,
}

impl Filter {
    /// The filter of a builtin's name.
    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    /// Whether its kernel is the outer product of a line with itself. The others are 3 x 3.
    pub fn is_separable(self) -> bool {
        matches!(self, Self::BoxBlur | Self::GaussianBlur)
    }

    pub fn limit(self) -> Limit {
        if self.is_separable() { Limit::BlurRadius } else { Limit::Sharpen }
    }

    /// The line or the rows of its kernel, for a parameter within its limits.
    pub fn kernel(self, parameter: i32) -> Vec<f64> {
        let line = |weight: &dyn Fn(f64) -> f64| {
            let weights: Vec<_> = (-parameter..=parameter).map(|offset| weight(offset.into())).collect();
            let sum: f64 = weights.iter().sum();
            weights.iter().map(|weight| weight / sum).collect()
        };
        match self {
            Self::Sharpen => {
                let s = f64::from(parameter) / 25.0;
                vec![0.0, -s, 0.0, -s, 1.0 + 4.0 * s, -s, 0.0, -s, 0.0]
            }
            Self::BoxBlur => line(&|_| 1.0),
            Self::GaussianBlur => {
                let sigma = (f64::from(parameter) / 2.0).max(0.5);
                line(&|offset| (-offset * offset / (2.0 * sigma * sigma)).exp())
            }
            Self::EdgeDetect => vec![-1.0, -1.0, -1.0, -1.0, 8.0, -1.0, -1.0, -1.0, -1.0],
            Self::Emboss => vec![-2.0, -1.0, 0.0, -1.0, 1.0, 1.0, 0.0, 1.0, 2.0],
        }
    }

    /// The weights that a constant parameter would get, scaled to [`LINE_SHIFT`] or [`GRID_SHIFT`].
    pub fn run_time_weights(self, parameter: i32) -> Vec<i32> {
        let kernel = self.kernel(parameter);
        let (fixed, shift) = if self.is_separable() {
            (Fixed::line(&kernel), LINE_SHIFT)
        } else {
            (Fixed::grid(&kernel).expect("the filters' weights are small"), GRID_SHIFT)
        };
        fixed.taps.iter().map(|tap| (tap << (shift - fixed.shift)) as i32).collect()
    }
}

impl Fixed {
    /// For any kernel, unless no precise enough sum fits 64 bits.
    pub fn grid(kernel: &[f64]) -> Option<Self> {
        let magnitude: f64 = kernel.iter().map(|weight| weight.abs() * 255.0).sum();
        let fits = |&shift: &u32| magnitude * f64::from(shift).exp2() < 2f64.powi(62);
        let exact = (0..GRID_SHIFT).map(|shift| (shift, 0.0));
        let rounded = (GRID_SHIFT..=40).step_by(4).map(|shift| (shift, GRID_ERROR));
        let mut candidates = exact.chain(rounded).filter(|(shift, _)| fits(shift));
        candidates.find_map(|(shift, error)| {
            Some(Self::round(kernel, shift)).filter(|it| it.error(kernel) <= error)
        })
    }

    /// For the line of a separable kernel, whose weights are not negative and add up to 1.
    pub fn line(kernel: &[f64]) -> Self {
        let narrow = Self::round(kernel, 15);
        if narrow.error(kernel) <= LINE_ERROR { narrow } else { Self::round(kernel, LINE_SHIFT) }
    }

    /// The fewest of 16, 32 and 64 bits that hold any sum over values up to `largest`.
    pub fn sum_bits(&self, largest: i64) -> u32 {
        let side = |sign: i64| self.taps.iter().map(|tap| (sign * tap).max(0) * largest).sum::<i64>();
        [16, 32].into_iter().find(|bits| side(1).max(side(-1)) < 1 << (bits - 1)).unwrap_or(64)
    }

    /// The largest weight takes up the rounding of the sum, so that a flat image stays as it should.
    fn round(kernel: &[f64], shift: u32) -> Self {
        let scale = f64::from(shift).exp2();
        let mut taps: Vec<_> = kernel.iter().map(|weight| (weight * scale).round() as i64).collect();
        let lost: f64 = kernel.iter().zip(&taps).map(|(weight, &tap)| weight * scale - tap as f64).sum();
        let largest = (0..taps.len()).max_by_key(|&index| (taps[index].abs(), index == taps.len() / 2));
        if let Some(index) = largest {
            taps[index] += lost.round() as i64;
        }
        Self { taps, shift }
    }

    /// The most levels that a sum over any image is off by.
    fn error(&self, kernel: &[f64]) -> f64 {
        let scale = f64::from(self.shift).exp2();
        let errors = kernel.iter().zip(&self.taps).map(|(weight, &tap)| tap as f64 / scale - weight);
        let side = |sign: f64| errors.clone().map(|error| (sign * error).max(0.0)).sum::<f64>();
        255.0 * side(1.0).max(side(-1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::{MAX_BLUR_RADIUS, MAX_SHARPEN};

    #[test]
    fn both_passes_of_every_blur_stay_within_a_level_and_fit_32_bits() {
        for filter in [Filter::BoxBlur, Filter::GaussianBlur] {
            for radius in 0..=MAX_BLUR_RADIUS as i32 {
                let kernel = filter.kernel(radius);
                let fixed = Fixed::line(&kernel);
                assert!(2.0 * fixed.error(&kernel) + 1.0 / 32.0 < 1.0, "{filter:?} {radius}");
                assert!(fixed.taps.iter().all(|&tap| tap >= 0));
                assert_eq!(filter.run_time_weights(radius).iter().sum::<i32>(), 1 << LINE_SHIFT);
                assert_eq!(fixed.sum_bits(255 << BETWEEN_PASSES_SHIFT), 32);
            }
        }
    }

    #[test]
    fn every_sharpen_keeps_a_flat_image_and_fits_32_bits() {
        for strength in -MAX_SHARPEN as i32..=MAX_SHARPEN as i32 {
            let taps: Vec<_> =
                Filter::Sharpen.run_time_weights(strength).into_iter().map(i64::from).collect();
            assert_eq!(taps.iter().sum::<i64>(), 1 << GRID_SHIFT);
            assert!(Fixed { taps, shift: GRID_SHIFT }.sum_bits(255) <= 32);
        }
    }

    #[test]
    fn integers_and_binary_fractions_are_exact() {
        assert_eq!(Fixed::grid(&[-3.0, 1e15]), Some(Fixed { taps: vec![-3, 10i64.pow(15)], shift: 0 }));
        assert_eq!(Fixed::grid(&[0.25, 0.5, 0.25]), Some(Fixed { taps: vec![1, 2, 1], shift: 2 }));
        assert_eq!(Fixed::grid(&[1e30, 1.0]), None);
    }
}
