//! Operators that tell, make or change a shape.

use coralnpu_layers::{Compare, Dtype, Fault, Result, Value, broadcast, count};

use super::convert::cast;
use crate::element::Element;
use crate::import::{Call, NodeValue, axis, map, size};

/// The axes that an attribute or an input lists, each once.
pub fn axes(named: &[i64], rank: usize) -> Result<Vec<usize>> {
    let axes: Vec<_> = named.iter().take(rank + 1).map(|&it| axis(it, rank)).collect::<Result<_>>()?;
    match (0..axes.len()).any(|index| axes[..index].contains(&axes[index])) {
        true => Err(Fault::invalid(format!("it has an axis twice among {axes:?}"))),
        false => Ok(axes),
    }
}

pub fn constant<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let [attribute] = &call.node.attribute[..] else { return Err(Fault::invalid("it needs one value")) };
    let floats = |shape: &[usize], values| NodeValue::new(call.builder.floats(shape, values), Element::F32);
    match &*attribute.name {
        "value_float" => Ok(floats(&[], &[attribute.f])),
        "value_floats" => Ok(floats(&[attribute.floats.len()], &attribute.floats)),
        "value_int" => call.vector(&[attribute.i]).reshape(&[]),
        "value_ints" => Ok(call.vector(&attribute.ints)),
        _ => call.constant("value")?.ok_or_else(|| Fault::invalid("it has no value")),
    }
}

pub fn constant_of_shape<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let value =
        call.constant("value")?.unwrap_or_else(|| NodeValue::new(call.filled(&[], 0.0), Element::F32));
    Ok(value.like(call.builder.filled(&call.sizes(0)?, value.tensor().as_uniform().ok_or(Fault::Shapes)?)))
}

/// The axes whose sizes `Shape` gives.
pub fn told(call: &Call, rank: usize) -> std::ops::Range<usize> {
    let rank = rank as i64;
    let [start, end] = [call.int("start").unwrap_or(0), call.int("end").unwrap_or(rank)]
        .map(|it| if it < 0 { it + rank } else { it }.clamp(0, rank) as usize);
    start.min(end)..end
}

pub fn shape<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let shape: Vec<_> = call.input(0)?.shape().into_iter().map(|it| it as i64).collect();
    Ok(call.vector(&shape[told(call, shape.len())]))
}

pub fn range<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (first, builder) = (call.alike()?[0], call.builder);
    let steps = |length: f64| {
        let length = size(length.max(0.0).min(i64::MAX as f64) as i64)?;
        Ok(builder.generate(&[], &[length], |_| builder.position(0)))
    };
    if first.element.is_float() {
        let [start, end, step] = [0, 1, 2].map(|it| call.reals(it)?.first().copied().ok_or(Fault::Shapes));
        let (start, end, step) = (start?, end?, step?);
        return Ok(first
            .like(steps(((end - start) / step).ceil().into())?.map(|it| it.to(Dtype::F32) * step + start)));
    }
    let (start, end, step) = (call.integer(0)?, call.integer(1)?, call.integer(2)?);
    let length = ((i128::from(end) - i128::from(start)) as f64 / step as f64).ceil();
    Ok(first.like(steps(length)?.map(|it| first.element.holding(it.to(Dtype::I64) * step + start))))
}

pub fn eye<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, builder, offset) = (call.input(0)?, call.builder, call.int("k").unwrap_or(0));
    let shape: [_; 2] = x.shape().try_into().map_err(|_| Fault::Shapes)?;
    let is_on = |_: &[Value<'b>]| {
        (builder.position(1) - builder.position(0)).is(Compare::Equal, offset.clamp(-1 << 30, 1 << 30))
    };
    cast(
        &NodeValue::new(builder.generate(&[], &shape, is_on), Element::Bool),
        call.element("dtype")?.unwrap_or(x.element),
    )
}

pub fn triangle<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, builder) = (call.input(0)?, call.builder);
    let shape = *x.shape().last_chunk::<2>().ok_or(Fault::Shapes)?;
    let offset = call
        .optional(1)
        .map_or(Ok(builder.zeros(&[], Dtype::I32)), |it| it.indices().map(|it| it.reshape(&[])))?;
    let side = if call.flag("upper", true) { Compare::GreaterOrEqual } else { Compare::LessOrEqual };
    let kept =
        builder.map_to(&[offset], &shape, |it| (builder.position(1) - builder.position(0)).is(side, it[0]));
    map([x, &NodeValue::new(kept, Element::Bool)], x.element, |[it, kept]| kept.select(it, x.element.zero()))
}

pub fn reshape<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, wanted) = (call.input(0)?, call.integers(1)?);
    let (old, copies) = (x.shape(), !call.flag("allowzero", false));
    let sized = |(axis, &it): (usize, &i64)| match it {
        -1 => Ok(1),
        0 if copies => old.get(axis).copied().ok_or(Fault::Shapes),
        _ => size(it),
    };
    let mut shape: Vec<_> = wanted.iter().enumerate().map(sized).collect::<Result<_>>()?;
    if let Some(open) = wanted.iter().position(|&it| it == -1) {
        shape[open] = x.count().checked_div(count(&shape)).ok_or(Fault::Shapes)?;
    }
    x.reshape(&shape)
}

pub fn flatten<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, shape) = (call.input(0)?, call.input(0)?.shape());
    let at = call.int("axis").unwrap_or(1);
    let (outer, inner) = shape.split_at(if at == x.rank() as i64 { x.rank() } else { axis(at, x.rank())? });
    x.reshape(&[count(outer), count(inner)])
}

pub fn squeeze<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let x = call.input(0)?;
    let named = axes(&call.list("axes", 1)?.unwrap_or_default(), x.rank())?;
    let stays =
        |&(axis, size): &(usize, usize)| if named.is_empty() { size != 1 } else { !named.contains(&axis) };
    x.reshape(&x.shape().into_iter().enumerate().filter(stays).map(|it| it.1).collect::<Vec<_>>())
}

pub fn unsqueeze<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, named) = (call.input(0)?, call.list("axes", 1)?.unwrap_or_default());
    let rank = x.rank() + named.len();
    if rank > coralnpu_layers::MAX_RANK {
        return Err(Fault::LargeTensor(x.shape()));
    }
    let (added, mut old) = (axes(&named, rank)?, x.shape().into_iter());
    x.reshape(
        &(0..rank)
            .filter_map(|axis| if added.contains(&axis) { Some(1) } else { old.next() })
            .collect::<Vec<_>>(),
    )
}

/// That of `Transpose`.
pub fn permutation(call: &Call, rank: usize) -> Result<Vec<usize>> {
    let order = call.ints("perm").map_or_else(|| Ok((0..rank).rev().collect()), |it| axes(it, rank))?;
    if order.len() == rank { Ok(order) } else { Err(Fault::Shapes) }
}

pub fn transpose<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let x = call.input(0)?;
    Ok(x.permuted(&permutation(call, x.rank())?))
}

pub fn expand<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let shape = broadcast([call.input(0)?.shape(), call.sizes(1)?])?;
    call.input(0)?.moved(|it| Ok(it.broadcast_to(&shape)))
}

pub fn tile<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, repeats) = (call.input(0)?, call.sizes(1)?);
    if repeats.len() == x.rank() { x.moved(|it| Ok(it.tile(&repeats))) } else { Err(Fault::Shapes) }
}

/// `DepthToSpace` if it `spreads`, and else `SpaceToDepth`.
pub fn blocks<'b>(call: &Call<'b>, spreads: bool) -> Result<NodeValue<'b>> {
    let (side, depth_is_last) = (call.positive("blocksize")?, call.word("mode", &["DCR", "CRD"])? == "DCR");
    let moved = call.input(0)?.channels_last()?.moved(|x| {
        let [batch, height, width, channels] = x.dimensions()?;
        if !spreads {
            let (height, width) = (height / side, width / side);
            let order = if depth_is_last { [0, 1, 3, 2, 4, 5] } else { [0, 1, 3, 5, 2, 4] };
            let blocks = x.reshape(&[batch, height, side, width, side, channels]).transpose(&order);
            return Ok(blocks.reshape(&[batch, height, width, count(&[side, side, channels])]));
        }
        let depth = channels / (side * side);
        let blocks = match depth_is_last {
            true => x.reshape(&[batch, height, width, side, side, depth]).transpose(&[0, 1, 3, 2, 4, 5]),
            false => x.reshape(&[batch, height, width, depth, side, side]).transpose(&[0, 1, 4, 2, 5, 3]),
        };
        Ok(blocks.reshape(&[batch, height * side, width * side, depth]))
    });
    Ok(moved?.channels_first())
}

/// Outside training it passes its input on.
pub fn dropout<'b>(call: &Call<'b>) -> Result<Vec<NodeValue<'b>>> {
    let (x, drops_none) =
        (call.input(0)?, call.optional(1).and_then(|it| it.tensor().floats()) == Some(vec![0.0]));
    if call.optional(2).is_some() && !drops_none && call.integer(2)? != 0 {
        return Err(Fault::unsupported(
            "its training_mode is set, so it is random; export the model after eval()",
        ));
    }
    let mask =
        NodeValue::new(call.builder.filled(&x.shape(), call.builder.integer(Dtype::I1, 1)), Element::Bool);
    Ok(vec![x.clone(), if call.opset < 10 { cast(&mask, x.element)? } else { mask }])
}
