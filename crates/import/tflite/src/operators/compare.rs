//! Operators that compare elements, or choose among them.

use coralnpu_layers::fixed::Multiplier;
use coralnpu_layers::{Compare, Dtype, Fault, Result, Tensor, Value};

use crate::import::{Call, Kind, OperatorInput};

pub fn truths<'b>(call: &Call<'b>, position: usize) -> Result<Tensor<'b>> {
    let input = call.input(position)?;
    if input.kind()? == Kind::Truth { Ok(input.value) } else { Err(input.tensor.no_type()) }
}

pub fn logical<'b>(call: &Call<'b>, body: fn(Value<'b>, Value<'b>) -> Value<'b>) -> Result<Tensor<'b>> {
    Ok(call.builder.map([truths(call, 0)?, truths(call, 1)?], |[a, b]| body(a, b)))
}

/// A held element in a form whose signed order is that of its type.
fn ordered<'b>(operand: OperatorInput<'b>, held: Value<'b>) -> Value<'b> {
    let is_raw = operand.tensor.element.is_unsigned() && operand.tensor.offset() == 0;
    if is_raw { held ^ held.element().limits()[0] } else { held }
}

pub fn compare<'b>(call: &Call<'b>, compare: Compare) -> Result<Tensor<'b>> {
    let [a, b] = call.pair()?;
    let inputs = [a.value, b.value];
    let Kind::Quantized(first) = a.kind()? else {
        return Ok(call.builder.map(inputs, |[left, right]| ordered(a, left).is(compare, ordered(a, right))));
    };
    // TFLite compares the real values, with 8 fractional bits.
    let second = b.tensor.affine()?;
    let (from_a, from_b) = (Multiplier::new(first.scale)?, Multiplier::new(second.scale)?);
    // But int16 is ordered by what is stored, as in LiteRT.
    let is_exact = a.value.element() == Dtype::I16 && !matches!(compare, Compare::Equal | Compare::NotEqual);
    let as_stored = first == second && (is_exact || first.scale >= 1.0 / 128.0);
    Ok(call.builder.map(inputs, |[left, right]| match as_stored {
        true => left.is(compare, right),
        false => from_a.apply(first.load(left) << 8).is(compare, from_b.apply(second.load(right) << 8)),
    }))
}

/// `MAXIMUM` and `MINIMUM`.
pub fn extreme<'b>(call: &Call<'b>, largest: bool) -> Result<Tensor<'b>> {
    let [a, b] = call.pair()?;
    if a.kind()? == Kind::Truth {
        return Err(a.tensor.no_type());
    }
    Ok(call.builder.map([a.value, b.value], |all| {
        let [left, right] = all.map(|it| ordered(a, it));
        ordered(a, if largest { left.max(right) } else { left.min(right) })
    }))
}

/// Without `broadcasts`, a vector of conditions chooses among the rows.
pub fn select<'b>(call: &Call<'b>, broadcasts: bool) -> Result<Tensor<'b>> {
    let (mut conditions, choices) = (truths(call, 0)?, call.alike(1..3)?);
    if !broadcasts && conditions.rank() == 1 {
        conditions = (1..choices[0].value.rank()).fold(conditions, Tensor::expand);
    }
    let inputs = [conditions, choices[0].value, choices[1].value];
    let chosen = call.builder.map(inputs, |[condition, then, otherwise]| condition.select(then, otherwise));
    // Converters mix the shapes of a single number, and TFLite then keeps the one that is declared.
    let declared = &call.result()?.shape;
    Ok(if chosen.count() == 1 && declared.iter().all(|&it| it == 1) {
        chosen.reshape(declared)
    } else {
        chosen
    })
}

/// How many of the boundaries each element has reached.
pub fn bucketize<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (builder, input, boundaries) = (call.builder, call.input(0)?, &call.options.reals);
    if !boundaries.is_sorted() {
        return Err(Fault::invalid("its boundaries are not sorted"));
    }
    let numbers = input.value.map(|x| input.tensor.number(x).to(Dtype::F32)).reshape(&[input.value.count()]);
    let inputs = [numbers.along([0]), builder.floats(&[boundaries.len()], boundaries).along([1])];
    let counts = builder.sum(&inputs, [&numbers.shape(), &[boundaries.len()]], Dtype::I32, |it| {
        (!it[0].is(Compare::Less, it[1])).to(Dtype::I32)
    });
    Ok(counts.reshape(&input.value.shape()))
}
