//! Small fixed-size vectors with one entry for each loop of a nest.

/// The most loops that a nest may have. The last one is never used, so it always has extent 1.
pub const MAX_LOOPS: usize = 11;

/// A loop of extent 1 that any nest has.
pub const UNIT_LOOP: usize = MAX_LOOPS - 1;

pub type PerLoop<T> = [T; MAX_LOOPS];

/// The size of a box of iterations; unused loops have extent 1.
pub type Extents = PerLoop<usize>;

/// One iteration.
pub type Point = PerLoop<usize>;

/// Bytes moved by one step of each loop.
pub type Strides = PerLoop<i64>;

pub const SINGLE: Extents = [1; MAX_LOOPS];
pub const ORIGIN: Point = [0; MAX_LOOPS];
pub const STILL: Strides = [0; MAX_LOOPS];

pub fn per_loop<T>(entry: impl FnMut(usize) -> T) -> PerLoop<T> {
    std::array::from_fn(entry)
}

pub fn volume(extents: &Extents) -> usize {
    extents.iter().fold(1, |product, &extent| product.saturating_mul(extent))
}

pub fn offset_of(point: &Point, strides: &Strides) -> i64 {
    point.iter().zip(strides).map(|(&index, stride)| index as i64 * stride).sum()
}

/// The part of `extents` along which `strides` moves.
pub fn moving(extents: &Extents, strides: &Strides) -> Extents {
    per_loop(|d| if strides[d] == 0 { 1 } else { extents[d] })
}

/// Row-major strides over `extents`, in which loops of extent 1 stand still.
pub fn dense_strides(extents: &Extents, element_bytes: usize) -> Strides {
    let mut strides = STILL;
    let mut step = element_bytes;
    for d in (0..MAX_LOOPS).rev().filter(|&d| extents[d] > 1) {
        strides[d] = step as i64;
        step *= extents[d];
    }
    strides
}

/// Every point of a box that spans the loops in `order`, the last of which varies fastest.
pub fn points(order: &[usize], extents: &Extents) -> Vec<Point> {
    order.iter().fold(vec![ORIGIN], |outer, &d| {
        let along =
            |point: Point| (0..extents[d]).map(move |i| per_loop(|e| if e == d { i } else { point[e] }));
        outer.into_iter().flat_map(along).collect()
    })
}

/// Extends each of `offsets` by every step of one more, inner loop.
pub fn spread(offsets: Vec<i64>, steps: impl ExactSizeIterator<Item = i64> + Clone) -> Vec<i64> {
    let mut all = Vec::with_capacity(offsets.len() * steps.len());
    for base in offsets {
        all.extend(steps.clone().map(|step| base + step));
    }
    all
}

/// The offset of every point of `extents`, in row-major order.
pub fn offsets(base: i64, extents: &Extents, strides: &Strides) -> Vec<i64> {
    (0..MAX_LOOPS)
        .filter(|&d| extents[d] > 1)
        .fold(vec![base], |outer, d| spread(outer, (0..extents[d]).map(|i| i as i64 * strides[d])))
}
