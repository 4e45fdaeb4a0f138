//! The box of memory that one tile of a tensor touches, and its compact copy in DTCM.

use super::copy::{Axis, Transfer};
use super::operand::Tensor;
use crate::loops::{Extents, MAX_LOOPS, PerLoop, Strides, per_loop};

/// Loops whose reaches overlap, as a window's and its position's do, share one level of the box.
#[derive(Clone, Debug)]
pub struct Footprint {
    /// From the smallest stride up; `from` is the tensor and `to` the copy.
    levels: Vec<Axis>,
    /// Each moving loop's level, and how many of that level's steps it takes at once.
    places: PerLoop<Option<(usize, usize)>>,
    element_bytes: usize,
    pub bytes: usize,
}

impl Footprint {
    pub fn new(tensor: &Tensor, tile: &Extents) -> Self {
        let mut loops = per_loop(|d| d);
        loops.sort_unstable_by_key(|&d| (tensor.strides[d], d));
        let mut levels: Vec<Axis> = Vec::with_capacity(4);
        let mut places = [None; MAX_LOOPS];
        for d in loops.into_iter().filter(|&d| tensor.strides[d] != 0 && tile[d] > 1) {
            let stride = tensor.strides[d];
            // A dilated window steps over gaps, but its positions fill them.
            let overlaps =
                |level: &Axis| stride % level.from == 0 && stride < level.from * level.count as i64;
            let level = levels.iter().rposition(overlaps).unwrap_or_else(|| {
                levels.push(Axis { count: 1, from: stride, to: 0, follows: None });
                levels.len() - 1
            });
            let multiple = (stride / levels[level].from) as usize;
            levels[level].follows = (tensor.is_bounded[d] && levels[level].count == 1).then_some((d, 1));
            levels[level].count += (tile[d] - 1) * multiple;
            places[d] = Some((level, multiple));
        }
        let element_bytes = tensor.element.bytes();
        let mut bytes = element_bytes;
        let leading = tensor.leads.iter().flatten().filter_map(|&d| Some(places[d]?.0));
        for level in leading.chain(0..levels.len()) {
            if levels[level].to == 0 {
                levels[level].to = bytes as i64;
                bytes *= levels[level].count;
            }
        }
        Self { levels, places, element_bytes, bytes }
    }

    /// The strides of the nest's loops in the copy.
    pub fn strides(&self) -> Strides {
        self.places.map(|place| place.map_or(0, |(level, multiple)| self.levels[level].to * multiple as i64))
    }

    /// The copy into DTCM of a tile of `extents`, which is at most the whole tile.
    pub fn transfer(&self, extents: &Extents) -> Transfer {
        let mut axes: Vec<Axis> = self.levels.iter().map(|level| Axis { count: 1, ..*level }).collect();
        for (place, extent) in self.places.iter().zip(extents) {
            if let Some((level, multiple)) = place {
                axes[*level].count += (extent - 1) * multiple;
            }
        }
        Transfer::new(axes, self.element_bytes)
    }
}
