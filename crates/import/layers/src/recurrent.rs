//! The LSTM.
//!
//! One product gives the input's share of all four gates at all times. A loop over time then does the recurrent
//! product and the cell, so the code does not grow with the sequence.

use crate::convolution::Filter;
use crate::fixed::{Affine, Multiplier, Sigmoid};
use crate::{Fault, Function, Result, Run, Scalar, Tensor, Value};

/// What a gate of integers is before its activation.
pub const GATE: Affine = Affine { scale: 1.0 / 4096.0, zero_point: 0, stored: Scalar::I16 };

/// The arithmetic of a step, on elements. A gate is its two shares.
pub trait Cell<'b> {
    /// What becomes of the result of a filter.
    fn share(&self, sum: Value<'b>) -> Value<'b>;
    /// From the input, forget and candidate gates.
    fn next_cell(&self, gates: [[Value<'b>; 2]; 3], cell: Value<'b>) -> Value<'b>;
    fn next_hidden(&self, gate: [Value<'b>; 2], cell: Value<'b>) -> Value<'b>;
}

/// Runs over `x`, which is `[steps, batch, depth]`, from the hidden and the cell state, which are `[batch, units]`.
/// The `filters` of the input and of the hidden state have the units of the input, forget, candidate and output gates.
///
/// Gives the hidden state at each step, and the last of both states.
pub fn lstm<'b>(
    x: Tensor<'b>,
    filters: &[Filter<'b>; 2],
    cell: &dyn Cell<'b>,
    [hidden, state]: [Tensor<'b>; 2],
) -> Result<[Tensor<'b>; 3]> {
    let (builder, [steps, batch, depth], [_, units]) = (x.builder(), x.dimensions()?, hidden.dimensions()?);
    if x.count() == 0 || units == 0 {
        return Err(Fault::Shapes);
    }
    let share = |x, filter: &Filter<'b>| filter.convolve(x, &[], &|sum| cell.share(sum));
    let shares = share(x.reshape(&[steps * batch, depth]), &filters[0])?.reshape(&[steps, batch * 4 * units]);
    let mut outcome = Ok(());
    let first = [hidden, state, builder.zeros(&[steps, batch * units], hidden.element())];
    let [hidden, state, outputs] = builder.repeat(steps, first, |step, [hidden, state, outputs]| {
        let recurrent = share(hidden, &filters[1]).map_err(|fault| outcome = Err(fault)).unwrap_or(hidden);
        let shares = [shares.row(step).reshape(&[batch, 4 * units]), recurrent];
        let [[a, b], [c, d], [e, f], output] =
            [0, 1, 2, 3].map(|gate| shares.map(|it| it.slice_along(1, Run::new(gate * units, units))));
        let state = builder.map([a, b, c, d, e, f, state], |[a, b, c, d, e, f, state]| {
            cell.next_cell([[a, b], [c, d], [e, f]], state)
        });
        let hidden =
            builder.map([output[0], output[1], state], |[a, b, state]| cell.next_hidden([a, b], state));
        [hidden, state, outputs.with_row(step, hidden.reshape(&[1, batch * units]))]
    });
    outcome.map(|()| [outputs.reshape(&[steps, batch, units]), hidden, state])
}

pub struct FloatCell {
    /// The greatest magnitude of the cell state. It may be infinite.
    pub clip: f32,
}

impl<'b> Cell<'b> for FloatCell {
    fn share(&self, sum: Value<'b>) -> Value<'b> {
        sum
    }

    fn next_cell(&self, gates: [[Value<'b>; 2]; 3], cell: Value<'b>) -> Value<'b> {
        let [input, forget, candidate] = gates.map(|[a, b]| a + b);
        (forget.logistic() * cell + input.logistic() * candidate.apply(Function::Tanh))
            .bound([-self.clip, self.clip])
    }

    fn next_hidden(&self, [a, b]: [Value<'b>; 2], cell: Value<'b>) -> Value<'b> {
        (a + b).logistic() * cell.apply(Function::Tanh)
    }
}

/// An int8 or int16 hidden state, and an int16 cell.
pub struct IntegerCell<'b> {
    sigmoid: Sigmoid<'b>,
    hidden: Affine,
    /// The cell has this many more whole bits than a gate.
    cell_bits: i64,
    cell_limits: [i64; 2],
    /// Of what is kept of the cell, of what is added to it, and of the hidden state.
    multipliers: [Multiplier; 3],
}

impl<'b> IntegerCell<'b> {
    pub fn new(builder: &'b crate::Builder, [hidden, cell]: [Affine; 2], clip: f32) -> Result<Self> {
        let power = crate::fixed::exact_log2(cell.scale)
            .filter(|it| cell.stored == Scalar::I16 && (-30..=0).contains(it));
        let power = power
            .ok_or_else(|| Fault::invalid("its cell state is not int16 with a power of two for its scale"))?;
        let (scale, unit) = (f64::from(cell.scale), 2f64.powi(-15));
        let limit = i64::from((f64::from(clip) / scale) as i16);
        Ok(Self {
            sigmoid: Sigmoid::new(builder),
            hidden,
            cell_bits: power + 12,
            cell_limits: if clip.is_finite() { [-limit, limit] } else { Scalar::I16.limits() },
            multipliers: [
                Multiplier::new(unit)?,
                Multiplier::new(unit * unit / scale)?,
                Multiplier::new(unit * unit / f64::from(hidden.scale))?,
            ],
        })
    }
}

fn saturate(value: Value) -> Value {
    value.clamp(Scalar::I16.limits())
}

/// A gate as [`Sigmoid`] takes it.
fn argument([a, b]: [Value; 2]) -> Value {
    saturate(GATE.load(a) + GATE.load(b)) * 3
}

impl<'b> Cell<'b> for IntegerCell<'b> {
    fn share(&self, steps: Value<'b>) -> Value<'b> {
        GATE.store(steps)
    }

    fn next_cell(&self, gates: [[Value<'b>; 2]; 3], cell: Value<'b>) -> Value<'b> {
        let [input, forget, candidate] = gates.map(argument);
        let kept = self.multipliers[0].apply(self.sigmoid.logistic(forget) * cell.to(Scalar::I32));
        let added = self.multipliers[1].apply(self.sigmoid.logistic(input) * self.sigmoid.tanh(candidate));
        (saturate(kept) + saturate(added)).clamp(self.cell_limits).to(Scalar::I16)
    }

    fn next_hidden(&self, gate: [Value<'b>; 2], cell: Value<'b>) -> Value<'b> {
        let cell = match (cell.to(Scalar::I32) * 3, self.cell_bits) {
            (cell, bits @ 0..) => cell << bits,
            (cell, bits) => (cell + (1 << (-bits - 1))) >> -bits,
        };
        self.hidden
            .store(self.multipliers[2].apply(self.sigmoid.tanh(cell) * self.sigmoid.logistic(argument(gate))))
    }
}
