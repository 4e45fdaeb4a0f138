//! Structured ops. The body runs once, on tensors that span the loops.

use super::core::{Core, Value};
use super::memory::Port;
use super::view::dot;
use crate::Result;
use crate::ir::{AffineMap, Dtype, Kind, Op, Points, Structured};
use crate::latency::Work;
use crate::tensor::{Tensor, dense_strides};

/// The elements that `map` picks at each point of `extents`.
fn spread(tensor: &Tensor, map: &AffineMap, extents: &[usize]) -> Tensor {
    let dense = dense_strides(&tensor.shape);
    let linear: Option<Vec<_>> = map.results.iter().map(|expr| expr.linear(extents.len())).collect();
    if let Some(linear) = linear {
        let stride = |axis: usize| dot(0, linear.iter().map(|(_, slopes)| slopes[axis]), &dense);
        let strides: Vec<_> = (0..extents.len()).map(stride).collect();
        return tensor.strided(dot(0, linear.iter().map(|(start, _)| *start), &dense), extents, &strides);
    }
    let (mut point, mut offsets) = (vec![0; extents.len()], Vec::new());
    let space = Points::Box {
        corner: point.clone(),
        extents: extents.to_vec(),
        nesting: (0..extents.len()).collect(),
    };
    space.visit(&mut point, false, |point| {
        offsets.push(dot(0, map.results.iter().map(|it| it.evaluate(point)), &dense))
    });
    tensor.gathered(extents, &offsets)
}

/// `first`, then `second` along `axis`.
fn concatenate(first: &Tensor, second: &Tensor, axis: usize, element: Dtype) -> Tensor {
    let mut shape = first.shape.clone();
    shape[axis] += second.shape[axis];
    let strides = dense_strides(&shape);
    let place = |whole: Tensor, (part, start): (&Tensor, usize)| {
        whole.overwritten(&part.data, start as i64 * strides[axis], &part.shape, &strides)
    };
    [(first, 0), (second, first.shape[axis])].into_iter().fold(Tensor::zero(element).broadcast(&shape), place)
}

/// Gives the results for the left operands followed by the right ones, which have one shape.
type Combine<'c, 'k> = dyn FnMut(&mut Core<'k>, Vec<Tensor>) -> Result<Vec<Tensor>> + 'c;

impl<'k> Core<'k> {
    pub fn structured(
        &mut self,
        port: &mut Port,
        op: &Op,
        this: &'k Structured,
        operands: &[Value<'k>],
    ) -> Result<Vec<Tensor>> {
        let Structured { inputs, maps, extents, reduces, body, .. } = this;
        self.loops = extents.iter().map(|&extent| (0, extent)).collect();
        let kept: Vec<_> =
            extents.iter().zip(reduces).map(|(&extent, &reduces)| if reduces { 1 } else { extent }).collect();
        let argument = |index: usize| match operands[index].tensor() {
            _ if self.function.values[body.arguments[index]].uses == 0 && !this.is_combiner => {
                Tensor::integer(0)
            }
            scalar if !self.function.ty(op.operands[index]).is_tensor() && !this.is_combiner => {
                scalar.clone()
            }
            tensor => spread(tensor, &maps[index], if index < *inputs { extents } else { &kept }),
        };
        let mut terms: Vec<_> = (0..operands.len()).map(argument).collect();
        let starts = terms.split_off(*inputs);
        let mut run_body = |core: &mut Self, arguments: Vec<Tensor>| {
            let yields =
                core.call(port, op, body, arguments.into_iter().map(|it| Value::Data(it, None)).collect())?;
            Ok(yields.iter().map(|it| it.tensor().clone()).collect::<Vec<_>>())
        };
        let results = if this.is_combiner {
            self.fold(op, this, terms, starts, &mut run_body)?
        } else if !reduces.contains(&true) {
            run_body(self, [terms, starts].concat())?
        } else if let Some((combiner, Kind::Elementwise(scalar))) =
            this.combiner(&self.function.values).map(|it| (it, &it.kind))
        {
            let element = self.function.ty(op.results[0]).element();
            terms.extend(scalar.identity(element).map(|identity| identity.broadcast(extents)));
            let terms = run_body(self, terms)?;
            self.fold(op, this, terms, starts, &mut |core, pair| {
                core.meter.charge(combiner.definition, Work::Elements(pair[0].elements()));
                let result = scalar.apply(&[&pair[0], &pair[1]], element, element);
                Ok(vec![result.map_err(|cause| core.fault(combiner, cause))?])
            })?
        } else {
            self.scan(this, &kept, terms, starts, &mut run_body)?
        };
        let dense = dense_strides(&kept);
        let output = |(result, map): (Tensor, &AffineMap)| {
            let picked = map.projection().unwrap_or_default().into_iter();
            let (shape, strides): (Vec<_>, Vec<_>) = picked.map(|axis| (kept[axis], dense[axis])).unzip();
            result.broadcast(&kept).strided(0, &shape, &strides)
        };
        Ok(results.into_iter().zip(&maps[*inputs..]).map(output).collect())
    }

    /// Combines the first half with the second and carries an odd last element, until one is left; then the starts.
    fn fold(
        &mut self,
        op: &Op,
        this: &Structured,
        mut terms: Vec<Tensor>,
        starts: Vec<Tensor>,
        combine: &mut Combine<'_, 'k>,
    ) -> Result<Vec<Tensor>> {
        for axis in (0..this.extents.len()).rev().filter(|&axis| this.reduces[axis]) {
            while let length @ 2.. = terms[0].shape[axis] {
                let half = length / 2;
                let halves: Vec<_> = [0, half]
                    .iter()
                    .flat_map(|&start| terms.iter().map(move |it| it.narrowed(axis, start, half)))
                    .collect();
                let shape = halves[0].shape.clone();
                for ((term, combined), &result) in
                    terms.iter_mut().zip(combine(self, halves)?).zip(&op.results)
                {
                    let (combined, element) =
                        (combined.broadcast(&shape), self.function.ty(result).element());
                    *term = match length % 2 {
                        0 => combined,
                        _ => concatenate(&combined, &term.narrowed(axis, length - 1, 1), axis, element),
                    };
                }
            }
        }
        combine(self, [terms, starts].concat())
    }

    /// Runs a body that is not one associative op at each point of the reducing loops, in order.
    fn scan(
        &mut self,
        this: &Structured,
        kept: &[usize],
        inputs: Vec<Tensor>,
        mut totals: Vec<Tensor>,
        body: &mut Combine<'_, 'k>,
    ) -> Result<Vec<Tensor>> {
        let (rank, dense) = (kept.len(), dense_strides(&this.extents));
        let steps: Vec<_> = this.extents.iter().zip(kept).map(|(extent, kept)| extent / kept).collect();
        for step in 0..steps.iter().product::<usize>() as i64 {
            let strides = dense_strides(&steps);
            self.loops =
                (0..rank).map(|axis| (step / strides[axis] % steps[axis] as i64, kept[axis])).collect();
            let start = dot(0, self.loops.iter().map(|it| it.0), &dense);
            let part = |input: &Tensor| {
                if input.shape.is_empty() { input.clone() } else { input.strided(start, kept, &dense) }
            };
            totals = body(self, inputs.iter().map(part).chain(totals).collect())?;
        }
        Ok(totals)
    }
}
