//! What each numeric argument may be. The front end checks constants, and the interpreter the rest.

use serde::{Deserialize, Serialize};

use crate::number::text;

pub const MAX_BLUR_RADIUS: f64 = 500.0;

/// From here on, sharpening saturates every channel that differs from the mean of its neighbours.
pub const MAX_SHARPEN: f64 = 6400.0;

/// The most pixels of an image, which then takes 1 GiB.
pub const MAX_PIXELS: usize = 1 << 28;

/// Up to here, an `f64` counts in ones.
const MAX_COUNT: f64 = (1u64 << 53) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Int64,
    LoopBound,
    LoopStep,
    Brightness,
    Sharpen,
    BlurRadius,
    Radius,
    Weight,
    Angle,
    CropOrigin,
    CropExtent,
}

impl Limit {
    /// Its name in the dialect.
    pub fn name(self) -> String {
        serde_json::to_value(self).ok().and_then(|it| it.as_str().map(str::to_owned)).expect("it is a name")
    }

    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    /// The MLIR type of a value that has passed the check.
    pub fn result_type(self) -> &'static str {
        match self {
            Self::Int64 | Self::LoopBound | Self::LoopStep => "f64",
            Self::Weight => "f32",
            _ => "i32",
        }
    }

    /// Gives the value to use: truncated if it must be an integer, and reduced to the smallest with its effect.
    pub fn check(self, value: f64) -> Result<f64, String> {
        // Adding zero makes -0 positive.
        let whole = value.trunc() + 0.0;
        let within = |low: f64, high: f64| (low..=high).contains(&whole);
        let (holds, result, rule) = match self {
            Self::Int64 => (within(i64::MIN as f64, (i64::MAX as f64).next_down()), whole, "fit in 64 bits"),
            Self::LoopBound => (within(-MAX_COUNT, MAX_COUNT), whole, "be from -2^53 to 2^53"),
            Self::LoopStep => (within(1.0, f64::MAX), whole, "be at least 1"),
            Self::Brightness => (within(-255.0, 255.0), whole, "be from -255 to 255"),
            Self::Sharpen => (whole.is_finite(), whole.clamp(-MAX_SHARPEN, MAX_SHARPEN), "be finite"),
            Self::BlurRadius => (within(0.0, MAX_BLUR_RADIUS), whole, "be from 0 to 500"),
            Self::Radius => (within(0.0, f64::MAX), whole.min(MAX_PIXELS as f64), "be at least 0"),
            Self::Weight => ((0.0..=1.0).contains(&value), (value as f32).into(), "be from 0 to 1"),
            Self::Angle => (whole % 90.0 == 0.0, whole.rem_euclid(360.0) + 0.0, "be a multiple of 90"),
            Self::CropOrigin => (within(0.0, i32::MAX.into()), whole, "be from 0 to 2147483647"),
            Self::CropExtent => (within(1.0, i32::MAX.into()), whole, "be from 1 to 2147483647"),
        };
        if holds {
            Ok(result)
        } else {
            Err(format!("{} must {rule}, and is {}", self.subject(), text(value)))
        }
    }

    /// As [`check`](Self::check), for a literal, which is not truncated.
    pub fn check_literal(self, value: f64) -> Result<f64, String> {
        if self != Self::Weight && value.fract() != 0.0 {
            return Err(format!("{} must be a whole number, and is {}", self.subject(), text(value)));
        }
        self.check(value)
    }

    fn subject(self) -> &'static str {
        match self {
            Self::Int64 => "an int64",
            Self::LoopBound => "the bound of a loop",
            Self::LoopStep => "the step of a loop",
            Self::Brightness => "the brightness",
            Self::Sharpen => "the strength of sharpen",
            Self::BlurRadius => "the radius of a blur",
            Self::Radius => "the radius",
            Self::Weight => "the weight of blend",
            Self::Angle => "the angle of rotate",
            Self::CropOrigin => "the x or y of a crop",
            Self::CropExtent => "the width or height of a crop",
        }
    }
}
