//! The LSTM.
//!
//! One product gives the input's share of all four gates at all times. A loop over time then does the recurrent
//! product and the cell, so the code does not grow with the sequence.

use crate::convolution::Filter;
use crate::fixed::{Affine, Multiplier, Sigmoid};
use crate::{Compare, Dtype, Fault, Function, Result, Run, Tensor, Value, reduce};

/// What a gate of integers is before its activation.
pub const GATE: Affine = Affine { scale: 1.0 / 4096.0, zero_point: 0, stored: Dtype::I16 };

/// The arithmetic of a step, on elements. A gate is its two shares.
pub trait Cell<'b> {
    /// What becomes of the result of a filter.
    fn share(&self, sum: Value<'b>) -> Value<'b>;
    /// From the input, forget and candidate gates.
    fn next_cell(&self, gates: [[Value<'b>; 2]; 3], cell: Value<'b>) -> Value<'b>;
    fn next_hidden(&self, gate: [Value<'b>; 2], cell: Value<'b>) -> Value<'b>;
}

/// What a cell of floats may have beyond the plain one. Each list is of the input, forget, candidate and output gates.
#[derive(Default)]
pub struct Variants<'b> {
    /// The filters have no input gate, which is 1 less the forget gate.
    pub is_coupled: bool,
    /// By what the cell state is multiplied, to be added to a gate.
    pub peepholes: [Option<Tensor<'b>>; 4],
    /// The factors and the biases that follow the normalisation of a gate over its units.
    pub norms: [Option<[Tensor<'b>; 2]>; 4],
    /// What makes the hidden state of the cell's output, and the greatest magnitude of that.
    pub projection: Option<(Filter<'b>, f32)>,
    /// How many steps each item has. After them its states stay as they are.
    pub lengths: Option<Tensor<'b>>,
}

impl<'b> Variants<'b> {
    /// Two terms whose sum is a gate before its activation, from the `shares` of all gates.
    fn gate(&self, gate: usize, shares: [Tensor<'b>; 2], state: Tensor<'b>) -> Result<[Tensor<'b>; 2]> {
        /// LiteRT adds this to the variance.
        const EPSILON: f32 = 1e-8;
        let (builder, [_, units]) = (state.builder(), state.dimensions()?);
        let Some(place) = gate.checked_sub(self.is_coupled.into()) else {
            return Ok(self.gate(1, shares, state)?.map(|term| term.map(|it| -it)));
        };
        let [a, b] = shares.map(|it| it.slice_along(1, Run::new(place * units, units)));
        let b =
            self.peepholes[gate].map_or(b, |weights| builder.map([b, weights, state], |[b, w, c]| b + w * c));
        let Some([factors, biases]) = self.norms[gate] else { return Ok([a, b]) };
        let mean = |x, term: fn(Value<'b>) -> Value<'b>| {
            Ok(reduce::sum(x, &[1], term)?.map(|sum| sum / units as f32).expand(1))
        };
        let sums = builder.map([a, b], |[a, b]| a + b);
        let centred = builder.map([sums, mean(sums, |it| it)?], |[sum, mean]| sum - mean);
        let scales = mean(centred, |it| it * it)?.map(|variance| (variance + EPSILON).apply(Function::Rsqrt));
        Ok([builder.map([centred, scales, factors], |[x, scale, factor]| x * scale * factor), biases])
    }

    fn project(&self, output: Tensor<'b>) -> Result<Tensor<'b>> {
        let Some((filter, clip)) = &self.projection else { return Ok(output) };
        filter.convolve(output, &[], &|sum| sum.bound([-clip, *clip]))
    }
}

/// Runs over `x`, which is `[steps, batch, depth]`, from the hidden and the cell state, which have a row for each item.
/// The `filters` of the input and of the hidden state have the units of the input, forget, candidate and output gates.
///
/// Gives the hidden state at each step, and the last of both states.
pub fn lstm<'b>(
    x: Tensor<'b>,
    filters: &[Filter<'b>; 2],
    cell: &dyn Cell<'b>,
    variants: &Variants<'b>,
    [hidden, state]: [Tensor<'b>; 2],
) -> Result<[Tensor<'b>; 3]> {
    let builder = x.builder();
    let share = |x, filter: &Filter<'b>| filter.convolve(x, &[], &|sum| cell.share(sum));
    let of_input = |rows| share(rows, &filters[0]);
    let (outputs, [hidden, state]) =
        over_time(x, of_input, variants.lengths, [hidden, state], |given, [hidden, state]| {
            let shares = [given, share(hidden, &filters[1])?];
            let gate = |gate, state| variants.gate(gate, shares, state);
            let [[a, b], [c, d], [e, f]] = [gate(0, state)?, gate(1, state)?, gate(2, state)?];
            let state = builder.map([a, b, c, d, e, f, state], |[a, b, c, d, e, f, state]| {
                cell.next_cell([[a, b], [c, d], [e, f]], state)
            });
            let [a, b] = gate(3, state)?;
            let output = builder.map([a, b, state], |[a, b, state]| cell.next_hidden([a, b], state));
            Ok([variants.project(output)?, state])
        })?;
    Ok([outputs, hidden, state])
}

/// The loop of any recurrent layer over `x`. `of_input` gives the input's share of the gates for a matrix of rows, and
/// `step` the next states from one step's share. The first state is the hidden one.
///
/// Gives the hidden state at each step, and the last of all states.
pub fn over_time<'b, const N: usize>(
    x: Tensor<'b>,
    of_input: impl FnOnce(Tensor<'b>) -> Result<Tensor<'b>>,
    lengths: Option<Tensor<'b>>,
    first: [Tensor<'b>; N],
    step: impl FnOnce(Tensor<'b>, [Tensor<'b>; N]) -> Result<[Tensor<'b>; N]>,
) -> Result<(Tensor<'b>, [Tensor<'b>; N])> {
    let (builder, [steps, batch, depth], [_, width]) = (x.builder(), x.dimensions()?, first[0].dimensions()?);
    if x.count() == 0 || first.iter().any(|state| state.count() == 0) {
        return Err(Fault::Shapes);
    }
    let shares = of_input(x.reshape(&[steps * batch, depth]))?;
    let [_, gates] = shares.dimensions()?;
    let shares = shares.reshape(&[steps, batch * gates]);
    let left = lengths.map(|it| builder.map_to(&[it], &[steps, batch], |it| it[0] - builder.position(0)));
    let outputs = builder.zeros(&[steps, batch * width], first[0].element());
    let last = builder.repeat_all(steps, &[&first[..], &[outputs]].concat(), |turn, carried| {
        let old = std::array::from_fn(|index| carried[index]);
        let mut new = step(shares.row(turn).reshape(&[batch, gates]), old)?;
        if let Some(left) = left.map(|it| it.row(turn).reshape(&[batch, 1])) {
            let kept = |[left, new, old]: [Value<'b>; 3]| left.is(Compare::Greater, 0).select(new, old);
            new = std::array::from_fn(|index| builder.map([left, new[index], old[index]], kept));
        }
        Ok([&new[..], &[carried[N].with_row(turn, new[0].reshape(&[1, batch * width]))]].concat())
    })?;
    Ok((last[N].reshape(&[steps, batch, width]), std::array::from_fn(|index| last[index])))
}

pub struct FloatCell<'b> {
    /// The greatest magnitude of the cell state. It may be infinite.
    pub clip: f32,
    /// Of the candidate, and of the cell state on its way out.
    pub activation: Box<dyn Fn(Value<'b>) -> Value<'b> + 'b>,
}

impl<'b> Cell<'b> for FloatCell<'b> {
    fn share(&self, sum: Value<'b>) -> Value<'b> {
        sum
    }

    fn next_cell(&self, gates: [[Value<'b>; 2]; 3], cell: Value<'b>) -> Value<'b> {
        let [input, forget, candidate] = gates.map(|[a, b]| a + b);
        (forget.logistic() * cell + input.logistic() * (self.activation)(candidate))
            .bound([-self.clip, self.clip])
    }

    fn next_hidden(&self, [a, b]: [Value<'b>; 2], cell: Value<'b>) -> Value<'b> {
        (a + b).logistic() * (self.activation)(cell)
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
            .filter(|it| cell.stored == Dtype::I16 && (-30..=0).contains(it));
        let power = power
            .ok_or_else(|| Fault::invalid("its cell state is not int16 with a power of two for its scale"))?;
        let (scale, unit) = (f64::from(cell.scale), 2f64.powi(-15));
        let limit = i64::from((f64::from(clip) / scale) as i16);
        Ok(Self {
            sigmoid: Sigmoid::new(builder),
            hidden,
            cell_bits: power + 12,
            cell_limits: if clip.is_finite() { [-limit, limit] } else { Dtype::I16.limits() },
            multipliers: [
                Multiplier::new(unit)?,
                Multiplier::new(unit * unit / scale)?,
                Multiplier::new(unit * unit / f64::from(hidden.scale))?,
            ],
        })
    }
}

fn saturate(value: Value) -> Value {
    value.clamp(Dtype::I16.limits())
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
        let kept = self.multipliers[0].apply(self.sigmoid.logistic(forget) * cell.to(Dtype::I32));
        let added = self.multipliers[1].apply(self.sigmoid.logistic(input) * self.sigmoid.tanh(candidate));
        (saturate(kept) + saturate(added)).clamp(self.cell_limits).to(Dtype::I16)
    }

    fn next_hidden(&self, gate: [Value<'b>; 2], cell: Value<'b>) -> Value<'b> {
        let cell = match (cell.to(Dtype::I32) * 3, self.cell_bits) {
            (cell, bits @ 0..) => cell << bits,
            (cell, bits) => (cell + (1 << (-bits - 1))) >> -bits,
        };
        self.hidden
            .store(self.multipliers[2].apply(self.sigmoid.tanh(cell) * self.sigmoid.logistic(argument(gate))))
    }
}
