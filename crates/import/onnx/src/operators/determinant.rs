//! `Det`, by Gaussian elimination with the largest pivot of each column.

use coralnpu_layers::{Compare, Fault, Result, Run, count, gather, reduce};

use crate::import::{Call, NodeValue};

/// Each column takes a few layers.
const MAX_SIDE: usize = 64;

pub fn determinant<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, builder) = (call.input(0)?, call.builder);
    let [ref outer @ .., side, columns] = x.shape()[..] else { return Err(Fault::Shapes) };
    if side != columns {
        return Err(Fault::Shapes);
    } else if side > MAX_SIDE {
        return Err(Fault::unsupported(format!("its matrix has more than {MAX_SIDE} rows")));
    }
    let (mut rest, mut product) =
        (x.tensor().reshape(&[count(outer), side, side]), call.filled(&[count(outer)], 1.0));
    for left in (0..side).rev() {
        let chosen = reduce::index_of_extreme(rest.pick(2, 0).map(|it| it.abs()), 1, true)?;
        let row = gather::along(rest, chosen.expand(1), 1, 1)?;
        let pivot = row.slice_along(2, Run::new(0, 1));
        product = builder
            .map([product, pivot.reshape(&[count(outer)]), chosen], |[product, pivot, chosen]| {
                product * chosen.is(Compare::Equal, 0).select(pivot, -pivot)
            });
        // The first row takes the place of the chosen one.
        let inputs = [
            rest.slice_along(1, Run::new(1, left)),
            rest.slice_along(1, Run::new(0, 1)),
            chosen.expand(1).expand(1),
        ];
        let others = builder.map(inputs, |[own, first, chosen]| {
            chosen.is(Compare::Equal, builder.position(1) + 1).select(first, own)
        });
        let [others_rest, row_rest] = [others, row].map(|it| it.slice_along(2, Run::new(1, left)));
        rest = builder.map(
            [others_rest, row_rest, others.slice_along(2, Run::new(0, 1)), pivot],
            |[own, row, head, pivot]| pivot.is(Compare::Equal, 0).select(own, own - head / pivot * row),
        );
    }
    Ok(x.like(product.reshape(outer)))
}
