//! Tensors of int64, which the NPU lacks. One is held as i32 where that surely holds it, as it does an index.

use crate::{Compare, Dtype, Tensor};

/// A constant of i64 as i32, if that holds it.
pub fn narrowed(x: Tensor) -> Tensor {
    let fits = |values: Vec<i64>| values.into_iter().all(|it| i32::try_from(it).is_ok());
    if x.element() == Dtype::I64 && x.integers().is_some_and(fits) { x.to(Dtype::I32) } else { x }
}

/// An int64 as i64. The NPU writes the two words of each.
pub fn widened(x: Tensor) -> Tensor {
    if x.element() != Dtype::I32 || x.is_known() {
        return x.to(Dtype::I64);
    }
    let builder = x.builder();
    let pairs =
        builder.map([x.reshape(&[x.count(), 1]), builder.words([0, 31])], |[word, shift]| word >> shift);
    pairs.bitcast(&x.shape(), Dtype::I64)
}

/// The low and the high word of each i64.
pub fn words(x: Tensor) -> [Tensor; 2] {
    let pairs = x.bitcast(&[x.count(), 2], Dtype::I32);
    [0, 1].map(|word| pairs.pick(1, word).reshape(&x.shape()))
}

/// Indices as i32, with no work on i64 tensors. One that is too large stays past any end.
pub fn as_indices(x: Tensor) -> Tensor {
    if x.element() != Dtype::I64 {
        return x.to(Dtype::I32);
    }
    x.builder().map(words(x), |[low, high]| {
        high.is(Compare::Equal, low >> 31).select(low, (high >> 31) ^ i64::from(i32::MAX))
    })
}
