//! Finds the convolutions and contractions of a dispatch, and sums their multiply-accumulates.

use coralnpu_mlir::{Operation, Value};
use coralnpu_placement::macs;

use super::linalg::Linalg;
use super::site::Site;

#[derive(Clone, Copy, Debug)]
pub struct Macs {
    pub count: u64,
    /// The width of the wider factor in memory, which sets the peak rate.
    pub factor_bits: u32,
}

/// `None` if the dispatch has none, or if a dynamic shape hides their number.
pub fn read(site: &Site<'_>) -> Option<Macs> {
    let ops = site.function.walk().into_iter().filter_map(Linalg::new).filter(multiplies_and_adds);
    let each: Vec<_> = ops.map(|linalg| count(&linalg)).collect::<Option<_>>()?;
    each.into_iter().reduce(|a, b| Macs {
        count: a.count.saturating_add(b.count),
        factor_bits: a.factor_bits.max(b.factor_bits),
    })
}

fn count(linalg: &Linalg<'_>) -> Option<Macs> {
    let ranges: Vec<_> = linalg.ranges().map(|(index, size)| (index, size as u64)).collect();
    let count = macs::of_loops(linalg.loops().len(), &ranges)?;
    let bits = linalg.inputs[..2].iter().filter_map(|&input| stored(input).ty().element().scalar());
    Some(Macs { count, factor_bits: bits.map(|it| it.stored().bits()).max()? })
}

/// Whether the op sums a product of two inputs, with or without zero points.
fn multiplies_and_adds(linalg: &Linalg<'_>) -> bool {
    let adds = |op: &Operation<'_>| matches!(op.name(), "arith.addi" | "arith.addf");
    let multiplies = |op: Operation<'_>| matches!(op.name(), "arith.muli" | "arith.mulf");
    let sums = linalg.yields().into_iter().filter_map(Value::producer).filter(adds);
    let mut terms = sums.flat_map(Operation::operands).filter_map(Value::producer);
    linalg.is_reduction() && linalg.inputs.len() >= 2 && terms.any(multiplies)
}

/// The tensor before any elementwise op of the same dispatch that widens it.
fn stored(tensor: Value<'_>) -> Value<'_> {
    let maps_one = |linalg: &Linalg<'_>| linalg.inputs.len() == 1 && !linalg.is_reduction();
    tensor.producer().and_then(Linalg::new).filter(maps_one).map_or(tensor, |linalg| linalg.inputs[0])
}
