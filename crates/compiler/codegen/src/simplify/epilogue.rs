//! Makes a function of each element part of the nest that computes those. IREE leaves it apart after a transposition.

use crate::expr::{Access, Memory};
use crate::flow::{Does, Flow, Item};
use crate::loops::{per_loop, volume};
use crate::lower::collapsed;
use crate::nest::{Nest, Output};

/// A tensor of no more than `small_bytes` between the two can stay in DTCM, and they stay apart.
pub fn fuse(flow: &mut Flow, small_bytes: usize) {
    let (users, is_plain) = (flow.users(), flow.plain_buffers());
    let mut is_kept = vec![true; flow.items.len()];
    for position in 1..flow.items.len() {
        let (Some(producer), Some(map)) = (flow.items[position - 1].nest(), flow.items[position].nest())
        else {
            continue;
        };
        let between = producer.output.buffer;
        let target = flow.locate(map.output.buffer).0;
        if is_plain[between]
            && flow.buffers[between].bytes > small_bytes
            && users[between] == [(position - 1, Does::Write), (position, Does::Read)]
            && map.buffers_read() == [between]
            && producer.buffers_read().into_iter().all(|it| flow.locate(it).0 != target)
            && let Some(both) = fused(producer, map, flow.buffers[between].bytes)
        {
            (flow.items[position], is_kept[position - 1]) = (Item::Nest(both.into()), false);
        }
    }
    let mut is_kept = is_kept.into_iter();
    flow.items.retain(|_| is_kept.next() == Some(true));
}

/// `None` unless `producer` writes all the `bytes` between them, and `map` takes them from first to last.
fn fused(producer: &Nest, map: &Nest, bytes: usize) -> Option<Nest> {
    let map = collapsed(map.reduction.is_none().then(|| map.clone())?);
    let (&[along], element) = (&map.loops(false)[..], producer.output_element()) else { return None };
    let (load, read) = map.loads().into_iter().find(|it| matches!(it.1.memory, Memory::Buffer(_)))?;
    let is_whole = |nest: &Nest| volume(&nest.parallel_extents()) * element.bytes() == bytes;
    let step = element.bytes() as i64;
    if map.exprs.element(load) != element
        || read.strides[along] != step
        || !is_whole(&map)
        || !is_whole(producer)
    {
        return None;
    }
    let moved = |access: &Access| Access {
        strides: per_loop(|d| producer.output.strides[d] / step * access.strides[along]),
        ..access.clone()
    };
    let mut both = producer.clone();
    both.result = both.exprs.import(&map.exprs, map.result, &|exprs, expr| match expr == load {
        true => Some(producer.result),
        false => Some(exprs.load(map.exprs.element(expr), moved(map.exprs.access(expr)?))),
    });
    both.output = Output { strides: moved(&map.output.access()).strides, ..map.output };
    Some(both)
}
