//! Discrete Fourier transforms of f32, i16 and i32. A complex tensor has its two parts along a first dimension.
//!
//! Integers get the bits that kissfft gives, which tflite-micro calls: each transform is divided by its length, a
//! little at each stage. Floats take the same stages, and only their inverse is divided.

mod arithmetic;
mod halves;
mod stages;

use self::arithmetic::{Arithmetic, Direction};
use crate::matmul::contract;
use crate::{Fault, Result, Tensor, count};

pub const MAX_LENGTH: usize = 1 << 16;

/// Up to this length floats take one product with a matrix. A larger matrix is slow to fetch.
const MAX_DIRECT: usize = 32;

/// The first `length / 2 + 1` bins of the last dimension, which is first cut or padded to `length`.
pub fn of_reals(x: Tensor, length: usize) -> Result<Tensor> {
    let (arithmetic, (outer, rows)) = (Arithmetic::new(x, Direction::Forward, length)?, as_rows(x)?);
    let bins = length / 2 + 1;
    let spectrum = if x.is_float() && length <= MAX_DIRECT {
        let depth = rows.shape()[1].min(length);
        let matrix = arithmetic
            .table(&[2, depth, bins], |[part, time, bin]| arithmetic.root(time * bin % length, length)[part]);
        let factors = [rows.fitted(1, depth).along([1, 3]), matrix.along([0, 3, 2])];
        contract(x.builder(), factors, [&[2, count(&outer), bins], &[depth]], [0; 2])
    } else {
        let packed = from_pairs(rows.fitted(1, even(length)?))?;
        halves::combine(arithmetic, stages::transform(arithmetic, packed.expand(3))?.pick(3, 0))?
    };
    Ok(spectrum.reshape(&[&[2], &outer[..], &[bins]].concat()))
}

/// The reverse: `length` reals from their bins.
pub fn to_reals(spectrum: Tensor, length: usize) -> Result<Tensor> {
    let (arithmetic, shape) = (Arithmetic::new(spectrum, Direction::Inverse, length)?, spectrum.shape());
    let [2, outer @ .., _] = &shape[..] else { return Err(Fault::Shapes) };
    let packed = halves::combine(arithmetic, spectrum.reshape(&[2, count(outer), even(length)? / 2 + 1]))?;
    let x = to_pairs(stages::transform(arithmetic, packed.expand(3))?.pick(3, 0))?;
    let x = if x.is_float() { x.map(|it| it * (length as f32).recip()) } else { x };
    Ok(x.reshape(&[outer, &[length]].concat()))
}

/// [`of_reals`] over the last two dimensions.
pub fn of_planes(x: Tensor, [height, width]: [usize; 2]) -> Result<Tensor> {
    let (arithmetic, shape) = (Arithmetic::new(x, Direction::Forward, height)?, x.shape());
    let [outer @ .., rows, _] = &shape[..] else { return Err(Fault::Shapes) };
    let (axis, bins) = (outer.len(), width / 2 + 1);
    let across = of_reals(x.fitted(axis, height.min(*rows)), width)?.fitted(axis + 1, height);
    let down = stages::transform(arithmetic, across.reshape(&[2, count(outer), height, bins]))?;
    Ok(down.reshape(&across.shape()))
}

/// A complex tensor from one whose last dimension has real and imaginary parts in turn.
pub fn from_pairs(x: Tensor) -> Result<Tensor> {
    let (outer, rows) = as_rows(x)?;
    let [rows, length] = rows.dimensions()?;
    let parts = x.reshape(&[rows, length / 2, 2]).transpose(&[2, 0, 1]);
    Ok(parts.reshape(&[&[2], &outer[..], &[length / 2]].concat()))
}

/// The reverse.
pub fn to_pairs(x: Tensor) -> Result<Tensor> {
    let [2, outer @ .., length] = &x.shape()[..] else { return Err(Fault::Shapes) };
    let pairs = x.reshape(&[2, count(outer), *length]).transpose(&[1, 2, 0]);
    Ok(pairs.reshape(&[outer, &[2 * length]].concat()))
}

/// The dimensions before the last, and `x` with those as one.
fn as_rows(x: Tensor) -> Result<(Vec<usize>, Tensor)> {
    let [outer @ .., length] = &x.shape()[..] else { return Err(Fault::Shapes) };
    Ok((outer.to_vec(), x.reshape(&[count(outer), *length])))
}

fn even(length: usize) -> Result<usize> {
    let is_even = length.is_multiple_of(2);
    is_even
        .then_some(length)
        .ok_or_else(|| Fault::unsupported(format!("its FFT has the odd length {length}")))
}
