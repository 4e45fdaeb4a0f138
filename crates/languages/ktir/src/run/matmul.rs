//! Matrix products. Each sum runs in the order of its terms, so no result depends on the blocking.

use crate::ir::Dtype;
use crate::tensor::{Data, Tensor};

/// The sums that stay in the registers of a baseline x86-64.
const ROWS: usize = 4;
const COLUMNS: usize = 8;

/// `start + a · b`, in which a product of floats is summed in f32 and rounded once.
pub fn matmul(a: &Tensor, b: &Tensor, start: &Tensor, element: Dtype) -> Tensor {
    let rank = start.shape.len();
    let sizes = [start.shape[rank - 2], start.shape[rank - 1], a.shape[rank - 1]];
    let data = if element.is_float() {
        let sums = products(a.data.floats(), b.data.floats(), sizes, |sum, a, b| sum + a * b);
        let sums = Data::rounded(element, sums.into_iter());
        Data::rounded(element, start.data.floats().iter().zip(sums.floats()).map(|(start, sum)| start + sum))
    } else {
        let sums = products(a.data.integers(), b.data.integers(), sizes, |sum, a, b| {
            sum.wrapping_add(a.wrapping_mul(b))
        });
        Data::wrapped(
            element,
            start.data.integers().iter().zip(sums).map(|(start, sum)| start.wrapping_add(sum)),
        )
    };
    Tensor { shape: start.shape.clone(), data }
}

fn products<T: Copy + Default>(
    a: &[T],
    b: &[T],
    [m, n, k]: [usize; 3],
    add: impl Fn(T, T, T) -> T + Copy,
) -> Vec<T> {
    let mut sums = vec![T::default(); a.len() / k * n];
    let mut panel = vec![[T::default(); COLUMNS]; k];
    for ((a, b), sums) in a.chunks(m * k).zip(b.chunks(k * n)).zip(sums.chunks_mut(m * n)) {
        for column in (0..n).step_by(COLUMNS) {
            let width = COLUMNS.min(n - column);
            for (packed, row) in panel.iter_mut().zip(b.chunks(n)) {
                match row[column..].first_chunk() {
                    Some(whole) => *packed = *whole,
                    None => packed[..width].copy_from_slice(&row[column..]),
                }
            }
            let mut keep = |row: usize, block: &[[T; COLUMNS]]| {
                for (index, line) in block.iter().enumerate() {
                    sums[(row + index) * n + column..][..width].copy_from_slice(&line[..width]);
                }
            };
            let whole = m - m % ROWS;
            (0..whole).step_by(ROWS).for_each(|row| keep(row, &block::<T, ROWS>(&a[row * k..], &panel, add)));
            (whole..m).for_each(|row| keep(row, &block::<T, 1>(&a[row * k..], &panel, add)));
        }
    }
    sums
}

#[inline(never)]
fn block<T: Copy + Default, const R: usize>(
    a: &[T],
    panel: &[[T; COLUMNS]],
    add: impl Fn(T, T, T) -> T,
) -> [[T; COLUMNS]; R] {
    let rows: [&[T]; R] = std::array::from_fn(|row| &a[row * panel.len()..][..panel.len()]);
    let mut sums = [[T::default(); COLUMNS]; R];
    for (depth, b) in panel.iter().enumerate() {
        for (sums, row) in sums.iter_mut().zip(rows) {
            *sums = std::array::from_fn(|column| add(sums[column], row[depth], b[column]));
        }
    }
    sums
}
