//! Attention, and the rotation of queries and keys by their positions.

use coralnpu_layers::{
    Compare, Dtype, Fault, Function, Result, Run, Tensor, Value, gather, matmul, reduce, softmax,
};

use crate::element::Element;
use crate::import::{Call, NodeValue, size};

/// `[batch, heads, steps, depth]` of that, or of `[batch, steps, heads * depth]`.
fn by_heads<'b>(call: &Call<'b>, index: usize, heads: &str) -> Result<Tensor<'b>> {
    let x = call.input(index)?.floats()?;
    let Ok([batch, steps, width]) = x.dimensions() else { return x.dimensions::<4>().map(|_| x) };
    let heads = call.positive(heads)?;
    Ok(x.reshape(&[batch, steps, heads, width / heads]).transpose(&[0, 2, 1, 3]))
}

/// The reverse, if the first input was so.
fn as_given<'b>(call: &Call<'b>, y: Tensor<'b>) -> Result<NodeValue<'b>> {
    let (x, [batch, heads, steps, depth]) = (call.input(0)?, y.dimensions()?);
    Ok(x.like(if x.rank() == 3 {
        y.transpose(&[0, 2, 1, 3]).reshape(&[batch, steps, heads * depth])
    } else {
        y
    }))
}

/// What is added to the scores, if anything is. `past` of the keys come before the first query.
fn bias<'b>(call: &Call<'b>, [queries, keys, past]: [usize; 3]) -> Result<Option<Tensor<'b>>> {
    let (builder, never) = (call.builder, call.builder.float(f32::NEG_INFINITY));
    let mask = match call.optional(3) {
        Some(mask) if mask.rank() == 0 || mask.rank() > 4 => return Err(Fault::Shapes),
        Some(mask) => {
            let terms = mask.tensor().map(|it| match mask.element {
                Element::Bool => it.select(never.constant(0), never),
                element => element.real(it),
            });
            let mut amounts = vec![[0; 2]; mask.rank()];
            amounts[mask.rank() - 1][1] = keys.saturating_sub(mask.shape()[mask.rank() - 1]);
            Some(terms.pad(&amounts, never))
        }
        None => None,
    };
    let [behind, ahead] = ["left_window_size", "right_window_size"]
        .map(|it| call.int(it).filter(|&it| it >= 0).map(|it| it.min(1 << 30)));
    let ahead = if call.flag("is_causal", false) { Some(0) } else { ahead };
    let lengths = call.optional(6).map(NodeValue::indices).transpose()?;
    if behind.is_none() && ahead.is_none() && lengths.is_none() {
        return Ok(mask);
    }
    let ends = lengths.unwrap_or_else(|| builder.words([(past + queries) as i64]));
    let visible = builder.generate(&[ends.along([0])], &[ends.count(), 1, queries, keys], |end| {
        let (key, query) = (builder.position(3), builder.position(2) + end[0] - queries as i64);
        let rules = [
            behind.map(|it| (query - key).is(Compare::LessOrEqual, it)),
            ahead.map(|it| (key - query).is(Compare::LessOrEqual, it)),
            lengths.map(|_| key.is(Compare::Less, end[0])),
        ];
        rules
            .into_iter()
            .flatten()
            .fold(builder.integer(Dtype::I1, 1), |all, it| all & it)
            .select(never.constant(0), never)
    });
    Ok(Some(mask.map_or(visible, |mask| builder.map([visible, mask], |[a, b]| a + b))))
}

pub fn attention<'b>(call: &Call<'b>) -> Result<Vec<NodeValue<'b>>> {
    let (builder, query) = (call.builder, by_heads(call, 0, "q_num_heads")?);
    let with_past = |index: usize| {
        let new = by_heads(call, index, "kv_num_heads")?;
        call.optional(index + 3).map_or(Ok(new), |past| Ok(builder.concatenate(&[past.floats()?, new], 2)))
    };
    let (key, value) = (with_past(1)?, with_past(2)?);
    let ([batch, heads, queries, depth], [_, groups, keys, _]) = (query.dimensions()?, key.dimensions()?);
    let past = call.optional(4).and_then(|it| it.shape().get(2).copied()).unwrap_or(0);
    // The heads that share their keys are more rows of one product.
    let rows = heads.checked_div(groups).ok_or(Fault::Shapes)? * queries;
    let product = |left: Tensor<'b>, right, is_turned| {
        let [.., width] = left.dimensions::<4>()?;
        let y = matmul::batched(
            [left.reshape(&[batch, groups, rows, width]), right],
            [false, is_turned],
            [0; 2],
        )?;
        Ok(y.reshape(&[batch, heads, queries, y.shape()[3]]))
    };
    let (scale, cap) = (call.float("scale", (depth as f32).sqrt().recip()), call.float("softcap", 0.0));
    let scaled = product(query, key, true)?.map(|it| it * scale);
    let capped = if cap > 0.0 { scaled.map(|it| (it / cap).apply(Function::Tanh) * cap) } else { scaled };
    let bias = bias(call, [queries, keys, past])?;
    let biased =
        bias.map_or(capped, |bias| builder.map_to(&[capped, bias], &capped.shape(), |it| it[0] + it[1]));
    let mut shares = softmax::float(biased, 1.0)?;
    if let Some(bias) = bias {
        // A query that sees no key gives zeros.
        let largest = reduce::extreme(bias, &[bias.rank() - 1], true)?.expand(bias.rank() - 1);
        let is_blind = largest.map(|it| it.is(Compare::Equal, f32::NEG_INFINITY));
        if is_blind.as_uniform().and_then(Value::as_integer) != Some(0) {
            shares = builder
                .map([shares, is_blind], |[share, is_blind]| is_blind.select(share.constant(0), share));
        }
    }
    let stage = size(call.int("qk_matmul_output_mode").unwrap_or(0))?;
    let scores = [scaled, capped, biased, shares]
        .get(stage)
        .copied()
        .ok_or_else(|| Fault::invalid("its qk_matmul_output_mode is above 3"))?;
    let y = as_given(call, product(shares, value, false)?)?;
    Ok(vec![y, call.input(1)?.like(key), call.input(2)?.like(value), call.input(0)?.like(scores)])
}

/// It has the positions before the tables, and may leave the number of heads to follow from those.
pub fn rotary_of_onnxruntime<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    if call.flag("is_packed_batching", false) || call.float("scale", 1.0) != 1.0 || call.input(1)?.rank() != 2
    {
        return Err(Fault::unsupported(
            "it packs its batch, has a scale, or lacks a position for each token",
        ));
    }
    let mut inputs = [0, 2, 3, 1].map(|index| call.optional(index).cloned());
    let (shape, table) = (call.input(0)?.shape(), call.input(2)?.shape());
    let (&[batch, steps, width], &[_, half @ (1..)], false) =
        (&shape[..], &table[..], call.flag("num_heads", false))
    else {
        return rotary(&call.with_inputs(inputs));
    };
    let by_heads = call.input(0)?.reshape(&[batch, steps, width / (2 * half), 2 * half])?;
    inputs[0] = Some(by_heads.permuted(&[0, 2, 1, 3]));
    rotary(&call.with_inputs(inputs))?.permuted(&[0, 2, 1, 3]).reshape(&shape)
}

pub fn rotary<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (builder, x) = (call.builder, by_heads(call, 0, "num_heads")?);
    let [batch, heads, steps, depth] = x.dimensions()?;
    let turned = size(call.int("rotary_embedding_dim").filter(|&it| it != 0).unwrap_or(depth as i64))?;
    let table = |index: usize| {
        let cache = call.input(index)?.floats()?;
        let rows = call
            .optional(3)
            .map_or(Ok(cache), |positions| gather::along(cache, positions.indices()?, 0, 0))?;
        rows.dimensions::<3>().map(|_| rows.expand(1))
    };
    let (cosines, sines, half) = (table(1)?, table(2)?, turned / 2);
    let is_interleaved = call.flag("interleaved", false);
    let [first, second] = [0, 1].map(|part| {
        x.slice_along(
            3,
            if is_interleaved {
                Run { first: part, step: 2, count: half }
            } else {
                Run::new(part * half, half)
            },
        )
    });
    let parts = [
        builder.map([first, second, cosines, sines], |[a, b, cosine, sine]| a * cosine - b * sine),
        builder.map([first, second, cosines, sines], |[a, b, cosine, sine]| a * sine + b * cosine),
    ];
    let rotated =
        builder.stack(&parts, if is_interleaved { 4 } else { 3 }).reshape(&[batch, heads, steps, turned]);
    as_given(
        call,
        builder.concatenate(&[rotated, x.slice_along(3, Run::new(turned, depth.saturating_sub(turned)))], 3),
    )
}
