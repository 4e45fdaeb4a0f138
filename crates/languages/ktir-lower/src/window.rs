//! Parts of a flat tensor: ranges, which may pass its end, and boxes.

use coralnpu_ktir::ir::Dtype;
use coralnpu_ktir::tensor::Tensor;

use crate::address::Affine;
use crate::builder::{Builder, Ssa};
use crate::value::Label;

/// A tensor of one dimension.
#[derive(Clone)]
pub struct Flat {
    pub tensor: Ssa,
    /// Its length, if its type does not give it.
    pub length: Option<Ssa>,
}

/// `length` elements from `host + start`. Past the end of the tensor they read as zeros, and writes are dropped.
pub struct Window<'a> {
    pub host: Option<&'a Ssa>,
    pub start: i64,
    pub length: usize,
}

/// An affine address as a slice: a window, seen with the shape `grid`, holds the elements as a box.
pub struct Nested {
    pub start: i64,
    pub grid: Vec<usize>,
    pub offsets: Vec<usize>,
    pub sizes: Vec<usize>,
    /// In the order in which the box holds them.
    pub labels: Vec<Label>,
}

impl Flat {
    pub fn of(tensor: Ssa) -> Self {
        Self { tensor, length: None }
    }

    pub fn static_length(&self) -> Option<usize> {
        self.length.is_none().then(|| self.tensor.shape()[0])
    }
}

impl Nested {
    /// `None` unless the labels nest like the digits of a number.
    pub fn of(affine: &Affine) -> Option<Self> {
        let mut slopes = affine.slopes.clone();
        slopes.sort_by_key(|&(_, slope)| std::cmp::Reverse(slope));
        // The extent and the stride of each level. Labels that follow each other without a gap make one.
        let mut levels: Vec<(usize, usize)> = Vec::new();
        for (extent, slope) in slopes.iter().map(|(label, slope)| (label.extent, *slope)).chain([(1, 1)]) {
            let stride = usize::try_from(slope).ok().filter(|&stride| stride > 0)?;
            match levels.last_mut() {
                Some(outer) if outer.1 == extent * stride => *outer = (outer.0 * extent, stride),
                Some(outer) if outer.1 < extent * stride || outer.1 % stride != 0 => return None,
                _ => levels.push((extent, stride)),
            }
        }
        let sizes: Vec<_> = levels.iter().map(|level| level.0).collect();
        let grid: Vec<_> =
            [sizes[0]].into_iter().chain(levels.windows(2).map(|pair| pair[0].1 / pair[1].1)).collect();
        // Starting at a whole outer step keeps the window inside an array that the grid divides.
        let inside = usize::try_from(affine.start).ok()? % levels[0].1;
        let digits: Vec<_> =
            levels.iter().zip(&grid).map(|(level, extent)| inside / level.1 % extent).collect();
        let fits = (0..grid.len()).all(|level| digits[level] + sizes[level] <= grid[level]);
        let (start, offsets) =
            if fits { (affine.start - inside as i64, digits) } else { (affine.start, vec![0; grid.len()]) };
        Some(Self { start, grid, offsets, sizes, labels: slopes.into_iter().map(|it| it.0).collect() })
    }

    pub fn window<'a>(&self, host: Option<&'a Ssa>) -> Window<'a> {
        Window {
            host,
            start: self.start,
            length: self.grid.iter().fold(1, |length, &it| length.saturating_mul(it)),
        }
    }
}

impl Builder<'_> {
    /// Where a window starts and how much of it exists, if that is known by now.
    fn static_part(flat: &Flat, window: &Window) -> Option<(usize, usize)> {
        let (length, start) =
            (flat.static_length().filter(|_| window.host.is_none())?, window.start as usize);
        Some((start, window.length.min(length.saturating_sub(start))))
    }

    fn dynamic_part(&mut self, flat: &Flat, window: &Window) -> (Ssa, Ssa) {
        let [mut start, wanted] =
            [window.start, window.length as i64].map(|it| self.integer(it, Dtype::Index));
        let length =
            flat.length.clone().unwrap_or_else(|| self.integer(flat.tensor.shape()[0] as i64, Dtype::Index));
        if let Some(host) = window.host {
            start = self.elementwise("arith.addi", &[host, &start]);
        }
        let start = self.elementwise("arith.minui", &[&start, &length]);
        let rest = self.elementwise("arith.subi", &[&length, &start]);
        (start, self.elementwise("arith.minui", &[&rest, &wanted]))
    }

    /// `window.start` is not negative, unless there is a host offset.
    pub fn read_window(&mut self, flat: &Flat, window: &Window) -> Ssa {
        let element = flat.tensor.element();
        let Some((start, present)) = Self::static_part(flat, window) else {
            let (start, present) = self.dynamic_part(flat, window);
            let (part, zeros) =
                (self.copy_out(flat, &start, &present), Flat::of(self.zeros(window.length, element)));
            let first = self.integer(0, Dtype::Index);
            return self.copy_in(&part, &zeros, &first).tensor;
        };
        if present == window.length {
            return self.slice(&flat.tensor, &[start], &[present]);
        }
        let zeros = self.splat(&Tensor::zero(element), &[window.length], element);
        if present == 0 {
            return zeros;
        }
        let part = self.slice(&flat.tensor, &[start], &[present]);
        self.insert(&part, &zeros, &[0])
    }

    pub fn write_window(&mut self, flat: &Flat, window: &Window, contents: &Ssa) -> Flat {
        match Self::static_part(flat, window) {
            Some((_, 0)) => flat.clone(),
            Some((start, present)) => {
                let part = self.slice(contents, &[0], &[present]);
                Flat::of(self.insert(&part, &flat.tensor, &[start]))
            }
            None => {
                let ((start, present), first) =
                    (self.dynamic_part(flat, window), self.integer(0, Dtype::Index));
                let part = self.copy_out(&Flat::of(contents.clone()), &first, &present);
                self.copy_in(&part, flat, &start)
            }
        }
    }
}
