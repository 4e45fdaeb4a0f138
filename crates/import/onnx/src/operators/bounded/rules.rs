//! What each operator does with padded tensors.

use coralnpu_layers::padded::Length;
use coralnpu_layers::{Compare, Dtype, Fault, Result, gather};

use super::axes::Axes;
use super::{Bounded, Facts, Fill, plain, refusal, single, with};
use crate::element::Element;
use crate::import::{Call, NodeValue, map};
use crate::operators::reduce::Reduction;
use crate::operators::{shape, slice};

/// Each element of the result comes from the elements at its place.
const ELEMENTWISE: &str = "Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr \
    BitwiseXor Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish \
    IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod Mul Neg Not Or PRelu Pow Reciprocal Relu Round \
    Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Where Xor \
    com.microsoft::Gelu";

/// The same for the first input, whatever the shapes of the others.
const LIKE_THE_FIRST: &str = "Cast CastLike DequantizeLinear Dropout Identity QuantizeLinear Trilu \
    com.microsoft::DequantizeLinear com.microsoft::QuantizeLinear";

/// They work on each item of a batch apart.
const BY_BATCH: &str = "AveragePool BatchNormalization Conv ConvInteger ConvTranspose DepthToSpace GlobalAveragePool \
    GlobalLpPool GlobalMaxPool GroupNormalization InstanceNormalization LRN LpPool MaxPool QLinearConv SpaceToDepth \
    com.microsoft::QLinearAveragePool com.microsoft::QLinearGlobalAveragePool";

type Results<'b> = Vec<(NodeValue<'b>, Axes)>;

fn all_with<'b>(results: Vec<NodeValue<'b>>, axes: &Axes) -> Results<'b> {
    results.into_iter().map(|it| (it, axes.clone())).collect()
}

impl<'b> Bounded<'b> {
    pub(super) fn on_data(
        &self,
        call: &Call<'b>,
        facts: &[Facts<'b>],
    ) -> Result<Vec<(NodeValue<'b>, Facts<'b>)>> {
        let sizes = facts.iter().enumerate().filter_map(|(index, it)| Some((index, it.tags.as_ref()?)));
        let at_run_time =
            sizes.map(|(index, tags)| Ok((index, self.with_lengths(call.input(index)?, tags)?)));
        let call = &with(call, at_run_time.collect::<Result<Vec<_>>>()?);
        let axes: Vec<Axes> = facts.iter().map(|it| it.axes.clone()).collect();
        let results = match axes.iter().all(Axes::is_static) {
            true => all_with(plain(call)?, &Axes::default()),
            false => self.by_rule(call, &axes)?,
        };
        Ok(results.into_iter().map(|(result, axes)| (result, Facts { axes, tags: None })).collect())
    }

    fn by_rule(&self, call: &Call<'b>, all: &[Axes]) -> Result<Results<'b>> {
        let (name, x, axes) = (call.node.operator(), call.input(0)?, &all[0]);
        let (rank, is_in) = (x.rank(), |names: &str| names.split_whitespace().any(|it| it == name));
        let one = |axes: Axes| Ok(vec![(single(call)?, axes)]);
        match &*name {
            _ if is_in(ELEMENTWISE) => return one(self.broadcast(&shapes(call, all))?),
            "Attention" => return self.attention(call, all),
            "Concat" => return self.concatenation(call, all),
            "Gather" => return self.gather(call, all),
            "MatMul" | "MatMulInteger" if all.iter().skip(2).all(Axes::is_static) => {
                return self.product(call, all);
            }
            // The other inputs have a row for each of the first's.
            "RotaryEmbedding"
            | "com.microsoft::RotaryEmbedding"
            | "com.microsoft::SkipSimplifiedLayerNormalization" => {
                return axes.are_static([rank.max(1) - 1]).and_then(|()| Ok(all_with(plain(call)?, axes)));
            }
            "CastLike" => {}
            _ if !all[1..].iter().all(Axes::is_static) => return Err(refusal()),
            _ => {}
        }
        let apart = |along: &mut dyn Iterator<Item = usize>| {
            axes.are_static(along).and_then(|()| Ok(all_with(plain(call)?, axes)))
        };
        match &*name {
            _ if is_in(LIKE_THE_FIRST) => Ok(all_with(plain(call)?, axes)),
            _ if is_in(BY_BATCH) && !call.wants(1) => apart(&mut (1..rank)),
            "Resize" if call.optional(3).is_none() && single(call)?.shape().first() == x.shape().first() => {
                apart(&mut (1..rank))
            }
            "Gemm" if !call.flag("transA", false) => apart(&mut (1..rank)),
            "com.microsoft::MatMulNBits" => apart(&mut (rank - 1..rank)),
            "LayerNormalization" | "RMSNormalization" | "SimplifiedLayerNormalization" => {
                apart(&mut (call.axis(-1, rank)?..rank))
            }
            "Split" => apart(&mut [call.axis(0, rank)?].into_iter()),
            "ArgMax" | "ArgMin" => {
                let axis = call.axis(0, rank)?;
                axes.are_static([axis])?;
                one(axes.picked((0..rank).filter(|&it| it != axis || call.flag("keepdims", true))))
            }
            "Transpose" => one(axes.picked(shape::permutation(call, rank)?)),
            "Flatten" | "Squeeze" | "Unsqueeze" => {
                let result = single(call)?;
                let axes = axes.reshaped(&x.shape(), &result.shape())?;
                Ok(vec![(result, axes)])
            }
            "Softmax" | "LogSoftmax" => {
                let along = match call.opset {
                    13.. => vec![call.axis(-1, rank)?],
                    _ => (call.axis(1.min(rank as i64 - 1), rank)?..rank).collect(),
                };
                Ok(all_with(plain(&with(call, [(0, self.masked(x, axes, &along, Fill::Least)?)]))?, axes))
            }
            "DynamicQuantizeLinear" => {
                let x = self.masked(x, axes, &Vec::from_iter(0..rank), Fill::Zero)?;
                let kept = [axes.clone(), Axes::default(), Axes::default()];
                Ok(plain(&with(call, [(0, x)]))?.into_iter().zip(kept).collect())
            }
            _ if name.starts_with("Reduce") => self.reduction(call, axes),
            _ => Err(refusal()),
        }
    }

    fn reduction(&self, call: &Call<'b>, axes: &Axes) -> Result<Results<'b>> {
        let (name, x, along) = (call.node.operator(), call.input(0)?, Reduction::of(call)?.axes);
        let fill = match &*name {
            "ReduceMax" => Fill::Least,
            "ReduceMin" => Fill::Greatest,
            "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceSum" | "ReduceSumSquare" => Fill::Zero,
            "ReduceMean" if x.element.is_float() => Fill::Zero,
            _ => axes.are_static(along.iter().copied()).map(|()| Fill::Zero)?,
        };
        let mut result = single(&with(call, [(0, self.masked(x, axes, &along, fill)?)]))?;
        for (_, part) in axes.parts().filter(|(axis, _)| name == "ReduceMean" && along.contains(axis)) {
            result = map([&result, &self.at_run_time(part.length)], result.element, |[mean, length]| {
                mean * part.room as f32 / length.to(Dtype::F32)
            })?;
        }
        let left = along.iter().fold(axes.clone(), |axes, &axis| axes.with(axis, Vec::new()));
        Ok(vec![(
            result,
            left.picked((0..x.rank()).filter(|it| call.flag("keepdims", true) || !along.contains(it))),
        )])
    }

    fn product(&self, call: &Call<'b>, axes: &[Axes]) -> Result<Results<'b>> {
        let (a, b) = (call.input(0)?, call.input(1)?);
        let [Some(rows), Some(depth)] = [a, b].map(|it| it.rank().checked_sub(2)) else {
            return Err(refusal());
        };
        self.match_up(axes[0].of(rows + 1), axes[1].of(depth))?;
        if !a.element.is_float() {
            axes[1].are_static([depth])?;
        }
        // Rubbish may be NaN, so a zero in one factor is not enough.
        let factors = [
            (0, self.masked(a, &axes[0], &[rows + 1], Fill::Zero)?),
            (1, self.masked(b, &axes[1], &[depth], Fill::Zero)?),
        ];
        let batches = [(a, rows, &axes[0]), (b, depth, &axes[1])]
            .map(|(x, rank, axes)| (x.shape()[..rank].to_vec(), axes.clone()));
        let mut result = self.broadcast(&batches)?;
        result.0.extend([axes[0].of(rows).to_vec(), axes[1].of(depth + 1).to_vec()]);
        Ok(vec![(single(&with(call, factors))?, result)])
    }

    fn gather(&self, call: &Call<'b>, axes: &[Axes]) -> Result<Results<'b>> {
        let (x, indices) = (call.input(0)?, call.input(1)?);
        let axis = call.axis(0, x.rank())?;
        let indices = match axes[0].length(axis, x.shape()[axis]) {
            // An index that counts from the end does so from the length.
            Some(length) if indices.indices()?.integers().is_none_or(|all| all.iter().any(|it| *it < 0)) => {
                let operands = [indices.indices()?, self.at_run_time(length).tensor()];
                let words = self.builder.map(operands, |[index, length]| {
                    index.is(Compare::Less, 0).select(index + length, index)
                });
                NodeValue::new(words, Element::I32)
            }
            Some(_) => indices.clone(),
            None => axes[0].are_static([axis]).map(|()| indices.clone())?,
        };
        let parts =
            [axes[0].picked(0..axis), axes[1].picked(0..indices.rank()), axes[0].picked(axis + 1..x.rank())];
        Ok(vec![(
            single(&with(call, [(1, indices)]))?,
            Axes(parts.into_iter().flat_map(|it| it.0).collect()),
        )])
    }

    /// Along a dimension, static parts may follow the first. That is how a cache of keys and values grows.
    fn concatenation(&self, call: &Call<'b>, all: &[Axes]) -> Result<Results<'b>> {
        let inputs = call.alike()?;
        let (first, axis) = (inputs[0], call.axis(0, inputs[0].rank())?);
        for other in &all[1..] {
            other.are_static([axis])?;
            (0..first.rank())
                .filter(|&it| it != axis)
                .try_for_each(|it| self.match_up(all[0].of(it), other.of(it)))?;
        }
        if all[0].of(axis).is_empty() || inputs.len() == 1 {
            return Ok(vec![(single(call)?, all[0].clone())]);
        }
        let length = all[0].length(axis, first.shape()[axis]).ok_or_else(refusal)?;
        let (rest, before) = (slice::joined(&inputs[1..], axis as i64)?, self.at_run_time(length));
        let (added, places) = (rest.shape()[axis] as i64, self.places(first, axis, all[0].of(axis)[0]));
        let rest = match added {
            0 => return Ok(vec![(first.clone(), all[0].clone())]),
            1 => rest,
            _ => {
                let indices = map([&places, &before], Element::I32, |[place, before]| {
                    (place - before).clamp([0, added - 1])
                })?;
                rest.moved(|it| gather::along(it, indices.tensor().reshape(&[places.count()]), axis, 0))?
            }
        };
        let result = map([first, &rest, &places, &before], first.element, |[old, new, place, before]| {
            place.is(Compare::Less, before).select(old, new)
        })?;
        Ok(vec![(result, all[0].with(axis, self.whole(Length { extra: length.extra + added, ..length })))])
    }

    fn attention(&self, call: &Call<'b>, all: &[Axes]) -> Result<Results<'b>> {
        if call.slots.iter().skip(4).any(Option::is_some) || (1..4).any(|it| call.wants(it)) {
            return Err(refusal());
        }
        // The steps come last but one, with three axes and with four.
        let steps = |index: usize| {
            let rank = call.input(index)?.rank();
            all[index].are_static((1..rank).filter(|it| it + 2 != rank))?;
            self.match_up(all[0].of(0), all[index].of(0))?;
            rank.checked_sub(2).ok_or(Fault::Shapes)
        };
        let (queries, keys, values) = (steps(0)?, steps(1)?, steps(2)?);
        self.match_up(all[1].of(keys), all[2].of(values))?;
        let sizes = [(0, 0), (0, queries), (1, keys)]
            .map(|(index, axis)| call.input(index).map(|it| it.shape()[axis]));
        let [batch, rows, columns] = sizes;
        let scores = Axes([all[0].of(0), &[], all[0].of(queries), all[1].of(keys)].map(<[_]>::to_vec).into());
        let shape = vec![batch?, 1, rows?, columns?];
        let every = || {
            NodeValue::new(
                self.builder.filled(&shape[3..], self.builder.integer(Dtype::I1, 1)),
                Element::Bool,
            )
        };
        let mask = call.optional(3).cloned().unwrap_or_else(every);
        let last = mask
            .rank()
            .checked_sub(1)
            .filter(|&it| mask.shape()[it] == shape[3] || all[1].of(keys).is_empty())
            .ok_or_else(refusal)?;
        if call.optional(3).is_some() && !all[3].is_static() {
            self.broadcast(&[(shape.clone(), scores), (mask.shape(), all[3].clone())])?;
        }
        let fill = if mask.element == Element::Bool { Fill::Zero } else { Fill::Least };
        let along_keys = Axes::default().with(last, all[1].of(keys).to_vec());
        let inputs = [
            (1, self.masked(call.input(1)?, &all[1], &[keys], Fill::Zero)?),
            (2, self.masked(call.input(2)?, &all[2], &[values], Fill::Zero)?),
            (3, self.masked(&mask, &along_keys, &[last], fill)?),
        ];
        Ok(vec![(single(&with(call, inputs))?, all[0].clone())])
    }
}

fn shapes(call: &Call, axes: &[Axes]) -> Vec<(Vec<usize>, Axes)> {
    axes.iter()
        .enumerate()
        .filter_map(|(index, it)| Some((call.optional(index)?.shape(), it.clone())))
        .collect()
}
