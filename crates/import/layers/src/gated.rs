//! The GRU and the plain recurrent layer, of floats. Their tensors are laid out as those of [`crate::recurrent`].

use std::convert::identity;

use crate::convolution::{Filter, Finish};
use crate::recurrent::over_time;
use crate::{Result, Run, Tensor};

/// The filters of the input and of the hidden state, and how many steps each item has.
pub struct Layer<'b> {
    pub filters: [Filter<'b>; 2],
    pub lengths: Option<Tensor<'b>>,
}

impl<'b> Layer<'b> {
    /// Gives the hidden state at each step, and the last one.
    pub fn plain(
        &self,
        x: Tensor<'b>,
        hidden: Tensor<'b>,
        activation: Finish<'_, 'b>,
    ) -> Result<[Tensor<'b>; 2]> {
        self.run(x, hidden, |given, hidden| {
            let recurrent = self.filters[1].convolve(hidden, &[], &identity)?;
            Ok(x.builder().map([given, recurrent], |[a, b]| activation(a + b)))
        })
    }

    /// The filters have the units of the update gate, the reset gate and the candidate. With `resets_sums` the reset
    /// gate multiplies the candidate's recurrent share, and else the hidden state from which that is computed.
    pub fn gru(
        &self,
        x: Tensor<'b>,
        hidden: Tensor<'b>,
        [gate, candidate]: [Finish<'_, 'b>; 2],
        resets_sums: bool,
    ) -> Result<[Tensor<'b>; 2]> {
        let (builder, [_, units], whole) = (x.builder(), hidden.dimensions()?, &self.filters[1]);
        let recurrent = |first: usize, gates: usize, hidden| {
            let part = |it: Tensor<'b>| it.slice_along(0, Run::new(first * units, gates * units));
            let filter = Filter { weights: part(whole.weights), biases: part(whole.biases), quantized: None };
            filter.convolve(hidden, &[], &identity)
        };
        let part = |shares: Tensor<'b>, gate: usize| shares.slice_along(1, Run::new(gate * units, units));
        self.run(x, hidden, |given, hidden| {
            let shares = recurrent(0, if resets_sums { 3 } else { 2 }, hidden)?;
            let reset =
                |it| builder.map([part(given, 1), part(shares, 1), it], |[a, b, it]| gate(a + b) * it);
            let kept = if resets_sums { reset(part(shares, 2)) } else { recurrent(2, 1, reset(hidden))? };
            let inputs = [part(given, 0), part(shares, 0), part(given, 2), kept, hidden];
            Ok(builder.map(inputs, |[a, b, c, d, hidden]| {
                let update = gate(a + b);
                (-update + 1) * candidate(c + d) + update * hidden
            }))
        })
    }

    fn run(
        &self,
        x: Tensor<'b>,
        hidden: Tensor<'b>,
        step: impl FnOnce(Tensor<'b>, Tensor<'b>) -> Result<Tensor<'b>>,
    ) -> Result<[Tensor<'b>; 2]> {
        let of_input = |rows| self.filters[0].convolve(rows, &[], &identity);
        let (outputs, [last]) =
            over_time(x, of_input, self.lengths, [hidden], |given, [hidden]| Ok([step(given, hidden)?]))?;
        Ok([outputs, last])
    }
}
