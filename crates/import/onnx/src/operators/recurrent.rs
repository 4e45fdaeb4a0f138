//! `RNN`, `GRU` and `LSTM`, in either direction or both.

use coralnpu_layers::convolution::Filter;
use coralnpu_layers::gated::Layer;
use coralnpu_layers::recurrent::{self, Cell, Variants};
use coralnpu_layers::{Compare, Fault, Result, Run, Tensor, Value};

use super::activation;
use super::indexing::reversed;
use super::quantize::{Layout, dequantized};
use crate::import::{Call, NodeValue};

type Function<'b> = Box<dyn Fn(Value<'b>) -> Value<'b> + 'b>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Gru,
    Lstm,
}

impl Kind {
    /// ONNX's number of each gate, in the order in which the layers have them.
    fn gates(self) -> &'static [usize] {
        match self {
            Self::Plain => &[0],
            Self::Gru => &[0, 1, 2],
            Self::Lstm => &[0, 2, 3, 1],
        }
    }

    fn activations(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["Tanh"],
            Self::Gru => &["Sigmoid", "Tanh"],
            Self::Lstm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

/// Those of all directions. The parameters are listed only for the activations that have them.
fn activations<'b>(call: &Call<'b>, kind: Kind, directions: usize) -> Result<Vec<Function<'b>>> {
    let (defaults, clip) = (kind.activations(), call.float("clip", f32::INFINITY));
    let names: Vec<_> = match call.node.attribute("activations") {
        Some(given) => given.strings.iter().map(|it| String::from_utf8_lossy(it)).collect(),
        None => defaults.repeat(directions).into_iter().map(Into::into).collect(),
    };
    let mut lists = ["activation_alpha", "activation_beta"]
        .map(|it| call.node.attribute(it).into_iter().flat_map(|it| &it.floats));
    let mut function = |index: usize| {
        let activation =
            activation::named(names.get(index).ok_or_else(|| Fault::invalid("it has too few activations"))?)?;
        let parameters: Vec<_> = activation
            .parameters
            .iter()
            .zip(&mut lists)
            .map(|(own, list)| *list.next().unwrap_or(&own.1))
            .collect();
        // The cell's state is no gate, and is not clipped.
        let bounds =
            if index % defaults.len() == 2 { [f32::NEG_INFINITY, f32::INFINITY] } else { [-clip, clip] };
        Ok(Box::new(move |x: Value<'b>| (activation.body)(x.bound(bounds), &parameters)) as Function<'b>)
    };
    (0..defaults.len() * directions).map(&mut function).collect()
}

struct LstmCell<'a, 'b> {
    functions: &'a [Function<'b>],
    /// The forget gate is 1 less the input gate.
    is_coupled: bool,
}

impl<'b> Cell<'b> for LstmCell<'_, 'b> {
    fn share(&self, sum: Value<'b>) -> Value<'b> {
        sum
    }

    fn next_cell(&self, gates: [[Value<'b>; 2]; 3], cell: Value<'b>) -> Value<'b> {
        let [input, forget, candidate] = gates.map(|[a, b]| a + b);
        let input = self.functions[0](input);
        (if self.is_coupled { -input + 1 } else { self.functions[0](forget) }) * cell
            + input * self.functions[1](candidate)
    }

    fn next_hidden(&self, [a, b]: [Value<'b>; 2], cell: Value<'b>) -> Value<'b> {
        self.functions[0](a + b) * self.functions[2](cell)
    }
}

struct Recurrence<'a, 'b> {
    call: &'a Call<'b>,
    kind: Kind,
    /// `[steps, batch, depth]`
    x: Tensor<'b>,
    units: usize,
    lengths: Option<Tensor<'b>>,
    is_batch_first: bool,
}

impl<'b> Recurrence<'_, 'b> {
    /// The filter of the input for `side` 0, and of the hidden state for 1.
    fn filter(&self, direction: usize, side: usize) -> Result<Filter<'b>> {
        let (call, gates, units) = (self.call, self.kind.gates(), self.units);
        let ordered = |all: Tensor<'b>| {
            let parts: Vec<_> =
                gates.iter().map(|gate| all.slice_along(0, Run::new(gate * units, units))).collect();
            if gates.is_sorted() { all } else { call.builder.concatenate(&parts, 0) }
        };
        let biases = match call.optional(3) {
            Some(biases) => {
                biases.floats()?.pick(0, direction).reshape(&[2, gates.len() * units]).pick(0, side)
            }
            None => call.filled(&[gates.len() * units], -0.0),
        };
        Ok(Filter {
            weights: ordered(call.input(1 + side)?.floats()?.pick(0, direction)),
            biases: ordered(biases),
            quantized: None,
        })
    }

    fn state(&self, direction: usize, index: usize) -> Result<Tensor<'b>> {
        let shape = [self.x.shape()[1], self.units];
        let given = self
            .call
            .optional(index)
            .map(|it| Ok(it.floats()?.pick(self.is_batch_first.into(), direction).reshape(&shape)));
        given.unwrap_or_else(|| Ok(self.call.filled(&shape, 0.0)))
    }

    /// The hidden state at each step, and the last states.
    fn run(&self, direction: usize, backwards: bool, functions: &[Function<'b>]) -> Result<Vec<Tensor<'b>>> {
        let (call, lengths) = (self.call, self.lengths);
        let in_order = |it: Tensor<'b>| match lengths {
            _ if !backwards => it,
            Some(lengths) => reversed(it, lengths, [0, 1]),
            None => it.reverse(0),
        };
        let layer = Layer { filters: [self.filter(direction, 0)?, self.filter(direction, 1)?], lengths };
        let (x, hidden) = (in_order(self.x), self.state(direction, 5)?);
        let mut results: Vec<_> = match self.kind {
            Kind::Plain => layer.plain(x, hidden, &functions[0])?.into(),
            Kind::Gru => layer
                .gru(x, hidden, [&functions[0], &functions[1]], call.flag("linear_before_reset", false))?
                .into(),
            Kind::Lstm => {
                let all = call
                    .optional(7)
                    .map(NodeValue::floats)
                    .transpose()?
                    .map(|it| it.pick(0, direction).reshape(&[3, self.units]));
                let peepholes = [Some(0), Some(2), None, Some(1)].map(|gate| Some(all?.pick(0, gate?)));
                let cell = LstmCell { functions, is_coupled: call.flag("input_forget", false) };
                let variants = Variants { peepholes, lengths, ..Variants::default() };
                recurrent::lstm(x, &layer.filters, &cell, &variants, [hidden, self.state(direction, 6)?])?
                    .into()
            }
        };
        results[0] = in_order(results[0]);
        // What lies past an item's length is 0, and so are the states of an empty one.
        for (index, result) in results.iter_mut().enumerate() {
            let Some(lengths) = lengths else { break };
            *result = call.builder.map([*result, lengths.expand(1)], |[it, length]| {
                length
                    .is(
                        Compare::Greater,
                        if index == 0 { call.builder.position(0) } else { length.constant(0) },
                    )
                    .select(it, 0)
            });
        }
        Ok(results)
    }
}

pub fn lower<'b>(call: &Call<'b>, kind: Kind) -> Result<Vec<NodeValue<'b>>> {
    let (input, is_batch_first) = (call.input(0)?, call.flag("layout", false));
    let backwards: &[bool] = match call.word("direction", &["forward", "reverse", "bidirectional"])? {
        "forward" => &[false],
        "reverse" => &[true],
        _ => &[false, true],
    };
    let (&[_, _, _], &[directions, gates, units]) = (&input.shape()[..], &call.input(2)?.shape()[..]) else {
        return Err(Fault::Shapes);
    };
    if directions != backwards.len()
        || gates != kind.gates().len() * units
        || call.int("hidden_size").is_some_and(|it| it != units as i64)
    {
        return Err(Fault::Shapes);
    }
    let x = if is_batch_first { input.permuted(&[1, 0, 2]) } else { input.clone() }.floats()?;
    let [steps, batch, _] = x.dimensions()?;
    let is_whole = |it: &Tensor| it.integers().is_some_and(|all| all.iter().all(|&it| it == steps as i64));
    let lengths = call
        .optional(4)
        .map(NodeValue::indices)
        .transpose()?
        .map(|it| it.reshape(&[batch]))
        .filter(|it| !is_whole(it));
    let (recurrence, functions) =
        (Recurrence { call, kind, x, units, lengths, is_batch_first }, activations(call, kind, directions)?);
    let runs = backwards.iter().zip(functions.chunks(kind.activations().len())).enumerate();
    let runs: Vec<_> = runs
        .map(|(direction, (&backwards, functions))| recurrence.run(direction, backwards, functions))
        .collect::<Result<_>>()?;
    let result = |index: usize| {
        let all = input.like(
            call.builder.stack(&runs.iter().map(|it| it[index]).collect::<Vec<_>>(), usize::from(index == 0)),
        );
        if is_batch_first { all.permuted(if index == 0 { &[2, 0, 1, 3] } else { &[1, 0, 2] }) } else { all }
    };
    Ok((0..runs[0].len()).map(result).collect())
}

/// onnxruntime's `DynamicQuantizeLSTM`, on its dequantised weights.
pub fn hybrid_lstm<'b>(call: &Call<'b>) -> Result<Vec<NodeValue<'b>>> {
    let mut inputs: Vec<_> = (0..8).map(|index| call.optional(index).cloned()).collect();
    for (index, scale) in [(1, 8), (2, 10)] {
        let stored = call.input(index)?;
        let &[directions, _, _] = &stored.shape()[..] else { return Err(Fault::Shapes) };
        let [scale, zero] = [scale, scale + 1].map(|it| {
            call.input(it).and_then(|it| it.reshape(&[directions, 1, it.count() / directions.max(1)]))
        });
        inputs[index] =
            Some(dequantized(stored, &scale?, Some(&zero?), Layout::along(2))?.permuted(&[0, 2, 1]));
    }
    lower(&call.with_inputs(inputs), Kind::Lstm)
}
