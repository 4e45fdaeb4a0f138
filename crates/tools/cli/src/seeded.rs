//! Makes up a model's inputs from a seed, for `verify` and `report`.

use std::path::Path;

use crate::error::{Error, Result};
use crate::tensor::{Dtype, Tensor, TensorType};

/// The most that the buffers of a launch can hold.
pub const MAX_BYTES: usize = 1 << 30;

const MAX_TOTAL_BYTES: usize = 4 << 30;

pub struct Input {
    pub name: String,
    pub spec: TensorType,
    /// The least value that the model expects, the one that stands for zero, and the greatest.
    pub range: Option<[f64; 3]>,
}

/// `count` cases. They take turns at the whole range, a quarter and a sixteenth of it, since noise at full strength
/// often saturates a model's results, and that hides faults.
pub fn cases(inputs: &[Input], seed: u64, count: u8, model: &Path) -> Result<Vec<Vec<Tensor>>> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut tensor = |input: &Input, case: u8| {
        let name = &input.name;
        let element = if input.spec.element == Dtype::Complex64 { Dtype::F32 } else { input.spec.element };
        let bytes = input.spec.bytes().filter(|&bytes| bytes <= MAX_BYTES);
        let cause = || {
            format!("input {name:?} is {}, which is dynamic or above 1 GiB; give it with --input", input.spec)
        };
        let bytes = bytes.ok_or_else(|| Error::file(model, cause()))?;
        let (range, weakens) = match element {
            Dtype::I1 => ([0.0, 0.0, 1.0], false),
            Dtype::Integer(8) => ([-128.0, 0.0, 127.0], true),
            Dtype::Unsigned(8) => ([0.0, 128.0, 255.0], true),
            Dtype::Integer(16) => ([-32768.0, 0.0, 32767.0], true),
            // Wider integers are mostly indices or divisors.
            Dtype::Integer(_) | Dtype::Signed(_) | Dtype::Unsigned(_) => ([1.0, 1.0, 7.0], false),
            _ => ([-1.0, 0.0, 1.0], true),
        };
        let [low, zero, high] = input.range.unwrap_or(range);
        let strength = if weakens { 0.25f64.powi((case % 3).into()) } else { 1.0 };
        let values =
            (0..bytes / element.bytes()).map(|_| zero + (low + rng.f64() * (high - low) - zero) * strength);
        let mut data = Vec::new();
        data.try_reserve_exact(bytes)
            .map_err(|_| Error::file(model, format!("out of memory for input {name:?}")))?;
        data.extend(values.flat_map(|value| element.encode(value)));
        input.spec.tensor(data).ok_or_else(|| Error::file(model, cause()))
    };
    let known = inputs.iter().filter_map(|input| input.spec.bytes()).filter(|&bytes| bytes <= MAX_BYTES);
    if known.sum::<usize>() * usize::from(count) > MAX_TOTAL_BYTES {
        return Err(Error::file(
            model,
            format!("{count} cases of its inputs are above the limit of 4 GiB; lower --samples"),
        ));
    }
    (0..count).map(|case| inputs.iter().map(|input| tensor(input, case)).collect()).collect()
}
