//! Structured ops. Their loops are labels, so the body is lowered like any other scalar code.

use std::collections::{BTreeSet, HashMap};

use coralnpu_ktir::ir::{AffineMap, Kind, Op, Structured};

use crate::compute::subscripts;
use crate::value::{Held, Label, Name, Value, union, volume};
use crate::wide::Reach;
use crate::{Lowering, Result};

/// The most steps of a reduction that are written out one by one.
const MAX_STEPS: usize = 64;

impl<'k> Lowering<'k> {
    pub fn structured(&mut self, op: &Op, this: &'k Structured) -> Result<Vec<Value>> {
        let loops: Vec<_> = this.extents.iter().map(|&extent| self.new_axis(extent)).collect();
        let reduced: Vec<_> = (0..loops.len())
            .filter(|&it| this.reduces[it] && loops[it].extent > 1)
            .map(|it| loops[it])
            .collect();
        self.counters = loops.iter().map(|&label| Value::ramp(label, 0, 1)).collect();
        let mut terms = Vec::new();
        for (operand, map) in self.all_data(&op.operands)?.iter().zip(&this.maps) {
            terms.push(self.indexed(operand, map, &loops)?);
        }
        let starts = terms.split_off(this.inputs);
        let results = if reduced.is_empty() {
            self.block(&this.body, [terms, starts].concat())?
        } else if let Some(combiner @ Op { kind: Kind::Elementwise(scalar), .. }) =
            this.combiner(&self.function.values)
        {
            self.bind(&this.body.arguments, terms);
            self.ops(&this.body, &combiner.results)?;
            let total = this.body.arguments[this.inputs];
            let term = self.data(combiner.operands[usize::from(combiner.operands[0] == total)])?;
            vec![self.reduce(*scalar, &term, &reduced, &starts[0])?]
        } else if this.is_combiner {
            let halves =
                reduced.iter().rev().try_fold(terms, |terms, &label| self.fold(this, terms, label))?;
            self.block(&this.body, [halves, starts].concat())?
        } else if volume(&reduced) > MAX_STEPS {
            self.long_scan(this, terms, &starts, &reduced)?
        } else {
            self.scan(this, &terms, starts, &reduced)?
        };
        let output = |(result, map): (Value, &AffineMap)| {
            let picked = map.projection().unwrap_or_default();
            result.renamed(|name| {
                picked.iter().position(|&it| loops[it].name == name).map_or(name, Name::Dimension)
            })
        };
        Ok(results.into_iter().zip(&this.maps[this.inputs..]).map(output).collect())
    }

    /// An operand as the body sees it.
    fn indexed(&mut self, operand: &Value, map: &AffineMap, loops: &[Label]) -> Result<Value> {
        if let Some(picked) = map.projection() {
            return Ok(operand.along(&Vec::from_iter(picked.into_iter().map(|it| loops[it].name))));
        }
        let counters = self.counters.clone();
        self.pick(
            operand,
            |this, address, strides| {
                map.results
                    .iter()
                    .zip(strides)
                    .try_for_each(|(expr, stride)| this.advance_by(address, expr, &counters, stride))
            },
            map.results.len(),
        )
    }

    /// Combines halves along one label, for a body that is not one associative op.
    fn fold(&mut self, this: &'k Structured, mut terms: Vec<Value>, label: Label) -> Result<Vec<Value>> {
        let Label { name, extent: mut length } = label;
        // An odd last element waits here until the rest is odd too.
        let mut waiting: Option<Vec<Value>> = None;
        while length > 1 || waiting.is_some() {
            let part = |this: &mut Self, start, length| {
                Vec::from_iter(terms.iter().map(|it| this.narrow(it, name, start, length)))
            };
            let (half, last) = (length / 2, (length % 2 == 1).then(|| part(self, length - 1, 1)));
            let halves = (half > 0).then(|| [part(self, 0, half), part(self, half, half)].concat());
            waiting = match (last, waiting) {
                (Some(last), Some(waiting)) => Some(self.block(&this.body, [last, waiting].concat())?),
                (last, waiting) => last.or(waiting),
            };
            let Some(halves) = halves else { return Ok(waiting.unwrap_or_default()) };
            (terms, length) = (self.block(&this.body, halves)?, half);
        }
        Ok(terms)
    }

    /// One op that runs the body as it is, at each step in turn.
    fn long_scan(
        &mut self,
        this: &Structured,
        terms: Vec<Value>,
        starts: &[Value],
        reduced: &[Label],
    ) -> Result<Vec<Value>> {
        let (function, body) = (self.function, &this.body);
        let mut inputs = Vec::from_iter(body.arguments.iter().copied().zip(terms));
        let mut captured = BTreeSet::from_iter(body.yields.iter().copied());
        for op in &body.ops {
            match &op.kind {
                Kind::LoopIndex { dimension, .. } => {
                    inputs.push((op.results[0], self.counters[*dimension].clone()))
                }
                Kind::Constant(_) | Kind::Elementwise(_)
                    if op.operands.iter().chain(&op.results).all(|&it| self.reaches[it] < Reach::Wide) =>
                {
                    captured.extend(&op.operands)
                }
                _ => {
                    self.out.move_to(op.position);
                    return self.refuse(format!(
                        "a reduction of more than {MAX_STEPS} steps may hold only arith and math ops, and no \
                         index arithmetic on data"
                    ));
                }
            }
        }
        for own in body.arguments.iter().chain(body.ops.iter().flat_map(|op| &op.results)) {
            captured.remove(own);
        }
        for name in captured {
            inputs.push((name, self.data(name)?));
        }
        let (names, mut inputs): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
        // These give the loops their extents, whatever the other inputs are.
        inputs.extend(reduced.iter().map(|&label| Value::ramp(label, 0, 1)));
        let mut labels = union(inputs.iter().chain(starts).map(|it| &it.labels[..]));
        labels.retain(|label| !reduced.contains(label));
        let loops = [&labels[..], reduced].concat();
        let tensors = inputs.iter().map(|it| self.tensor(it, &it.labels)).collect::<Result<Vec<_>>>()?;
        let outputs = starts.iter().map(|it| self.tensor(it, &labels)).collect::<Result<Vec<_>>>()?;
        let ins: Vec<_> =
            tensors.iter().zip(inputs.iter().map(|it| subscripts(&loops, &it.labels))).collect();
        let outs: Vec<_> = outputs.iter().map(|it| (it, subscripts(&loops, &labels))).collect();
        let results = self.out.nest(loops.len(), &ins, &outs, |out, arguments| {
            let totals = body.arguments[this.inputs..].iter().zip(&arguments[tensors.len()..]);
            let mut scalars: HashMap<_, _> =
                names.iter().zip(arguments).chain(totals).map(|(&name, it)| (name, it.clone())).collect();
            for op in &body.ops {
                let to = function.ty(op.results[0]).element();
                let result = match &op.kind {
                    Kind::Constant(value) => out.scalar(value, to.stored()),
                    Kind::Elementwise(scalar) => {
                        let operands = Vec::from_iter(op.operands.iter().map(|it| scalars[it].clone()));
                        out.in_body(*scalar, &operands, function.ty(op.operands[0]).element(), to)
                    }
                    _ => continue,
                };
                scalars.insert(op.results[0], result);
            }
            body.yields.iter().map(|it| scalars[it].clone()).collect()
        });
        let value = |(result, start): (_, &Value)| Value {
            held: Held::Computed(result),
            labels: labels.clone(),
            element: start.element,
        };
        Ok(results.into_iter().zip(starts).map(value).collect())
    }

    fn scan(
        &mut self,
        this: &'k Structured,
        inputs: &[Value],
        mut totals: Vec<Value>,
        reduced: &[Label],
    ) -> Result<Vec<Value>> {
        let counters = self.counters.clone();
        for step in 0..volume(reduced) {
            let mut at_step = |value: &Value| {
                let narrow = |(value, rest): (Value, usize), label: &Label| {
                    (self.narrow(&value, label.name, rest % label.extent, 1), rest / label.extent)
                };
                reduced.iter().rev().fold((value.clone(), step), narrow).0
            };
            let arguments = inputs.iter().map(&mut at_step).chain(totals).collect();
            self.counters = counters.iter().map(at_step).collect();
            totals = self.block(&this.body, arguments)?;
        }
        Ok(totals)
    }
}
