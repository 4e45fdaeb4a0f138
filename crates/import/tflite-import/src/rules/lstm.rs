//! `UNIDIRECTIONAL_SEQUENCE_LSTM`, in the variants that tflite-micro has. Every run starts from a zero state.
//!
//! One product gives the input's share of all four gates at all times. A loop over time then does the recurrent
//! product and the cell, so the code does not grow with the sequence.

use std::ops::Range;

use coralnpu_tflite::{Activation, Element};

use super::product::{Channels, by_rows};
use crate::fixed::{Multiplier, Sigmoid, exact_log2};
use crate::ir::{Builder, Scalar, Value};
use crate::layer::{Affine, Layer, Operand, Result, mismatch};

// Positions among the inputs. The gates are in the order input, forget, cell, output.
const INPUT_WEIGHTS: usize = 1;
const RECURRENT_WEIGHTS: usize = 5;
const BIASES: usize = 12;
const HIDDEN_STATE: usize = 18;
const CELL_STATE: usize = 19;
const VARIANTS: [(Range<usize>, &str); 3] =
    [(9..12, "peepholes"), (16..18, "a projection"), (20..24, "layer normalisation")];

/// What a gate is before its activation.
const GATE: Affine = Affine { scale: 1.0 / 4096.0, zero_point: 0, stored: Scalar::I16 };

/// The arithmetic of a step. Gates and states are matrices, with a row for each item of the batch.
trait Cell<'b> {
    /// Elements of the first hidden and cell states.
    fn start(&self) -> [Value<'b>; 2];
    /// The input's share of the gates.
    fn project(&self, x: Value<'b>) -> Value<'b>;
    /// The hidden state's share of the gates.
    fn recur(&self, hidden: Value<'b>) -> Value<'b>;
    /// These two are on elements. A gate is its two shares.
    fn next_cell(&self, gates: [[Value<'b>; 2]; 3], cell: Value<'b>) -> Value<'b>;
    fn next_hidden(&self, gate: [Value<'b>; 2], cell: Value<'b>) -> Value<'b>;
}

pub fn lstm<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    refuse_variants(layer)?;
    let (builder, time_major) = (layer.builder, layer.options.time_major);
    let ([first, second, depth], [.., units]) =
        (layer.input(0)?.dimensions()?, layer.result.dimensions::<3>()?);
    for gate in 0..4 {
        let is = |first: usize, shape: &[usize]| layer.input(first + gate).map(|input| input.shape == shape);
        if !(is(INPUT_WEIGHTS, &[units, depth])?
            && is(RECURRENT_WEIGHTS, &[units, units])?
            && is(BIASES, &[units])?)
        {
            return Err(mismatch());
        }
    }
    let cell: Box<dyn Cell<'b>> = match layer.result.is(Element::F32) {
        true => Box::new(FloatCell::new(layer, units, depth)?),
        false => Box::new(IntegerCell::new(layer, units, depth)?),
    };
    let (steps, batch) = if time_major { (first, second) } else { (second, first) };
    let swap = |it: Value<'b>| if time_major || batch == 1 { it } else { it.transpose(&[1, 0, 2]) };
    let shares = cell.project(swap(layer.value(0)?).reshape(&[steps * batch, depth]));
    let shares = shares.reshape(&[steps, batch * 4 * units]);

    let ([hidden, state], shape) = (cell.start(), [batch, units]);
    let first = [
        builder.filled(&shape, hidden),
        builder.filled(&shape, state),
        builder.filled(&[steps, batch * units], hidden),
    ];
    let [.., outputs] = builder.repeat(steps, first, |step, [hidden, state, outputs]| {
        let shares = [shares.row(step).reshape(&[batch, 4 * units]), cell.recur(hidden)];
        let gates = [0, 1, 2, 3].map(|gate| shares.map(|share| share.slice(&[0, gate * units], &shape)));
        let state = builder.map(&[gates[..3].as_flattened(), &[state]].concat(), &shape, |it| {
            cell.next_cell([0, 2, 4].map(|gate| [it[gate], it[gate + 1]]), it[6])
        });
        let hidden = builder
            .map(&[gates[3][0], gates[3][1], state], &shape, |it| cell.next_hidden([it[0], it[1]], it[2]));
        [hidden, state, outputs.with_row(step, hidden.reshape(&[1, batch * units]))]
    });
    Ok(swap(outputs.reshape(&[steps, batch, units])).reshape(layer.result.shape))
}

fn refuse_variants(layer: &Layer) -> Result<()> {
    let present =
        VARIANTS.into_iter().filter(|(inputs, _)| inputs.clone().any(|it| layer.optional(it).is_some()));
    let mut variants: Vec<_> = present.map(|(_, variant)| variant).collect();
    let others = [
        (layer.optional(INPUT_WEIGHTS).is_none(), "no input gate (CIFG)"),
        (layer.options.diagonal_recurrent, "diagonal recurrent weights"),
        (layer.options.activation != Activation::Tanh, "an activation other than tanh"),
    ];
    variants.extend(others.into_iter().filter(|&(present, _)| present).map(|(_, variant)| variant));
    if variants.is_empty() { Ok(()) } else { Err(format!("it has {}", variants.join(" and "))) }
}

/// The constants of the four gates, one after another.
fn stacked<'b, T>(
    layer: &Layer<'b>,
    first: usize,
    read: fn(&Operand<'b>) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let gates: Vec<_> = (0..4).map(|gate| read(&layer.input(first + gate)?)).collect::<Result<_>>()?;
    Ok(gates.into_iter().flatten().collect())
}

/// int8 weights under float activations are dequantised.
struct FloatCell<'b> {
    builder: &'b Builder,
    weights: [Value<'b>; 2],
    biases: Value<'b>,
    clip: f32,
}

impl<'b> FloatCell<'b> {
    fn new(layer: &Layer<'b>, units: usize, depth: usize) -> Result<Self> {
        let builder = layer.builder;
        let constant = |first, shape: &[usize]| {
            stacked(layer, first, Operand::reals).map(|it| builder.floats(shape, &it))
        };
        let weights = [
            constant(INPUT_WEIGHTS, &[4 * units, depth])?,
            constant(RECURRENT_WEIGHTS, &[4 * units, units])?,
        ];
        Ok(Self { builder, weights, biases: constant(BIASES, &[4 * units])?, clip: layer.options.cell_clip })
    }
}

fn logistic([a, b]: [Value; 2]) -> Value {
    a.constant(1) / ((-(a + b)).apply("math.exp") + 1)
}

impl<'b> Cell<'b> for FloatCell<'b> {
    fn start(&self) -> [Value<'b>; 2] {
        [self.builder.float(0.0); 2]
    }

    fn project(&self, x: Value<'b>) -> Value<'b> {
        let sums = by_rows(self.builder, x, self.weights[0]);
        self.builder.map(&[sums, self.biases], &sums.shape(), |it| it[0] + it[1])
    }

    fn recur(&self, hidden: Value<'b>) -> Value<'b> {
        by_rows(self.builder, hidden, self.weights[1])
    }

    fn next_cell(&self, [input, forget, [a, b]]: [[Value<'b>; 2]; 3], cell: Value<'b>) -> Value<'b> {
        let cell = logistic(forget) * cell + logistic(input) * (a + b).apply("math.tanh");
        if self.clip > 0.0 { cell.min(self.clip).max(-self.clip) } else { cell }
    }

    fn next_hidden(&self, gate: [Value<'b>; 2], cell: Value<'b>) -> Value<'b> {
        logistic(gate) * cell.apply("math.tanh")
    }
}

/// int8 or int16 activations, int8 weights, and an int16 cell.
struct IntegerCell<'b> {
    builder: &'b Builder,
    /// For the input and for the hidden state.
    products: [(Value<'b>, Channels); 2],
    sigmoid: Sigmoid<'b>,
    hidden: Affine,
    /// The cell has this many more integer bits than a gate.
    cell_bits: i64,
    cell_limits: [i64; 2],
    /// Of what is kept of the cell, of what is added to it, and of the hidden state.
    multipliers: [Multiplier; 3],
}

impl<'b> IntegerCell<'b> {
    fn new(layer: &Layer<'b>, units: usize, depth: usize) -> Result<Self> {
        let builder = layer.builder;
        let (hidden, cell) = (layer.input(HIDDEN_STATE)?.affine()?, layer.input(CELL_STATE)?.affine()?);
        let power =
            exact_log2(cell.scale).filter(|power| cell.stored == Scalar::I16 && (-30..=0).contains(power));
        let power = power.ok_or("its cell state is not int16 with a power of two for its scale")?;
        let product = |x: Affine, first: usize, depth: usize, biased: bool| -> Result<_> {
            let mut channels = Channels::default();
            for gate in 0..4 {
                let bias = layer.optional(BIASES + gate).filter(|_| biased);
                channels.add([x, GATE], (layer.input(first + gate)?, 0), bias)?;
            }
            let weights = stacked(layer, first, Operand::integers)?;
            Ok((builder.integers(&[4 * units, depth], Scalar::I8, &weights), channels))
        };
        let (clip, scale, unit) = (f64::from(layer.options.cell_clip), f64::from(cell.scale), 2f64.powi(-15));
        let limit = i64::from((clip / scale) as i16);
        Ok(Self {
            builder,
            products: [
                product(layer.input(0)?.affine()?, INPUT_WEIGHTS, depth, true)?,
                product(hidden, RECURRENT_WEIGHTS, units, false)?,
            ],
            sigmoid: Sigmoid::new(builder),
            hidden,
            cell_bits: power + 12,
            cell_limits: if clip > 0.0 { [-limit, limit] } else { Scalar::I16.limits() },
            multipliers: [
                Multiplier::new(unit)?,
                Multiplier::new(unit * unit / scale)?,
                Multiplier::new(unit * unit / f64::from(hidden.scale))?,
            ],
        })
    }

    fn share(&self, x: Value<'b>, (weights, channels): &(Value<'b>, Channels)) -> Value<'b> {
        channels.apply(self.builder, x, |x| by_rows(self.builder, x, *weights), |steps| GATE.store(steps))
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
    fn start(&self) -> [Value<'b>; 2] {
        [
            self.builder.integer(self.hidden.stored, self.hidden.zero_point),
            self.builder.integer(Scalar::I16, 0),
        ]
    }

    fn project(&self, x: Value<'b>) -> Value<'b> {
        self.share(x, &self.products[0])
    }

    fn recur(&self, hidden: Value<'b>) -> Value<'b> {
        self.share(hidden, &self.products[1])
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
