//! Tells whether the points of the open axes can all take each step at once.
//!
//! They can if no element that one of them writes is touched by another.

use crate::address::{Address, Affine};
use crate::value::{Label, Value, union, volume};

/// The most elements, and the most visits to them, of a check that is made element by element.
const MAX_SPAN: i64 = 1 << 26;
const MAX_VISITS: usize = 1 << 27;

pub struct Access {
    pub array: usize,
    pub is_store: bool,
    pub address: Address,
    pub mask: Value,
}

pub fn are_independent(axes: &[Label], accesses: &[Access]) -> bool {
    let mut written: Vec<_> = accesses.iter().filter(|it| it.is_store).map(|it| it.array).collect();
    written.sort_unstable();
    written.dedup();
    written.into_iter().all(|array| {
        let own: Vec<_> = accesses.iter().filter(|it| it.array == array).collect();
        let is_comparable =
            |it: &&Access| it.address.tensors.is_empty() && it.address.host == own[0].address.host;
        // A lone store writes its points in their order.
        own.len() == 1 || own.iter().all(is_comparable) && (are_one_box(axes, &own) || never_meet(axes, &own))
    })
}

/// Whether the accesses are one box at evenly spaced starts, and all those boxes together have no point twice.
fn are_one_box(axes: &[Label], accesses: &[&Access]) -> bool {
    let affine = |it: &&Access| {
        let mut labels = union([axes, &it.address.labels()]);
        labels.sort_unstable();
        it.address.affine(&labels)
    };
    let Some(all) = accesses.iter().map(affine).collect::<Option<Vec<Affine>>>() else { return false };
    let mut starts: Vec<_> = all.iter().map(|it| it.start).collect();
    starts.sort_unstable();
    starts.dedup();
    let gap = starts.get(1).map(|second| second - starts[0]);
    let mut levels: Vec<_> = all[0].slopes.iter().map(|(label, slope)| (slope.abs(), label.extent)).collect();
    levels.extend(gap.map(|gap| (gap, starts.len())));
    levels.sort_unstable();
    let reach = |reach: i64, (stride, extent): (i64, usize)| {
        (stride > reach).then(|| reach + stride * (extent as i64 - 1))
    };
    all.iter().all(|it| it.slopes == all[0].slopes)
        && starts.windows(2).all(|pair| Some(pair[1] - pair[0]) == gap)
        && levels.into_iter().try_fold(0, reach).is_some()
}

fn never_meet(axes: &[Label], accesses: &[&Access]) -> bool {
    let labels = |it: &Access| {
        let inner = union([&it.address.labels()[..], &it.mask.labels])
            .into_iter()
            .filter(|label| !axes.contains(label));
        axes.iter().copied().chain(inner).collect::<Vec<_>>()
    };
    let stores = || accesses.iter().filter(|it| it.is_store);
    let (least, most) =
        stores().map(|it| it.address.range()).fold((i64::MAX, i64::MIN), |a, b| (a.0.min(b.0), a.1.max(b.1)));
    let visits = accesses.iter().fold(0, |visits: usize, it| visits.saturating_add(volume(&labels(it))));
    if most - least >= MAX_SPAN || visits > MAX_VISITS {
        return false;
    }
    // For each element, one more than the point that writes it.
    let (mut writers, mut meet) = (vec![0u32; (most - least + 1) as usize], false);
    for access in stores().chain(accesses.iter().filter(|it| !it.is_store)) {
        let (labels, mask) =
            (labels(access), access.mask.as_table().map_or(Value::truth(), |_| access.mask.clone()));
        let inner = volume(&labels[axes.len()..]);
        access.address.visit(&labels, &mask, |point, at| {
            if let Some(writer) = writers.get_mut(at.wrapping_sub(least) as usize) {
                let own = (point / inner) as u32 + 1;
                meet |= *writer != 0 && *writer != own;
                *writer = if access.is_store { own } else { *writer };
            }
        });
    }
    !meet
}
