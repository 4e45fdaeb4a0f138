//! Counts multiply-accumulates, for the compiler and for the static screen, which must agree.
//!
//! A convolution or a contraction does one at each point of its loops. Each count is `None` if a size is not known,
//! or if it overflows.

/// The points of loops with these ranges.
pub fn product<S: Copy + Into<Option<u64>>>(ranges: &[S]) -> Option<u64> {
    ranges.iter().try_fold(1u64, |product, &range| product.checked_mul(range.into()?))
}

/// Those of a structured op with so many `loops`. `dimensions` has each dimension of an operand that one loop indexes
/// alone: that loop, and the size.
pub fn of_loops(loops: usize, dimensions: &[(usize, u64)]) -> Option<u64> {
    let mut ranges = vec![None; loops];
    for &(index, size) in dimensions {
        ranges.get_mut(index)?.get_or_insert(size);
    }
    product(&ranges)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_loop_counts_once_and_none_may_be_unknown() {
        let matmul = [(0, 2), (2, 5), (2, 5), (1, 3), (0, 2), (1, 3)];
        assert_eq!([3, 4, 2].map(|loops| of_loops(loops, &matmul)), [Some(30), None, None]);
        assert_eq!(product(&[1u64 << 32; 2]), None);
    }
}
