//! Arithmetic on values: folded where they are known, and else one `linalg.generic` each, which IREE fuses.

use coralnpu_ktir::ir::Dtype;
use coralnpu_ktir::ops::Scalar;
use coralnpu_ktir::tensor::Tensor;
use coralnpu_mlir_text::Subscript;

use crate::builder::{Builder, Ssa};
use crate::value::{Held, Label, Name, Value, dimensions, extents, union, volume};
use crate::{Lowering, Result, Stop};

/// Of a table that is computed here.
pub const MAX_TABLE: usize = 1 << 20;

/// Of a tensor: as f32 it is a quarter of the NPU's external memory.
pub const MAX_ELEMENTS: usize = 1 << 26;

/// The NPU converts f16 in software and its matrix unit lacks it, so factors that are each used this often are
/// widened once, before the product.
const MIN_REUSE_TO_WIDEN: usize = 8;

/// A sum of 16-bit floats runs in f32.
fn wide(element: Dtype) -> Dtype {
    if element.is_float() { Dtype::F32 } else { element.stored() }
}

/// The value that an associative op leaves its other operand alone for.
pub fn identity(scalar: Scalar, element: Dtype) -> Tensor {
    match scalar.name() {
        // Theirs is NaN, of which fast math assumes that there is none.
        "arith.maxnumf" => Tensor::float(element, f32::NEG_INFINITY),
        "arith.minnumf" => Tensor::float(element, f32::INFINITY),
        _ => scalar.identity(element.stored()).expect("the op is associative"),
    }
}

/// How an op with these loops indexes a tensor with the labels `own`.
pub fn subscripts(loops: &[Label], own: &[Label]) -> Vec<Subscript> {
    Subscript::loops(own.iter().filter_map(|it| loops.iter().position(|other| other == it)))
}

impl Lowering<'_> {
    /// One op with a loop for each of `labels` and of `reduced`. `body` takes an element of each input, and the
    /// total so far, which begins as `start`. An `index` is an `i32` in it.
    pub fn generic(
        &mut self,
        inputs: &[&Value],
        (labels, reduced): (&[Label], &[Label]),
        (element, start): (Dtype, Option<&Tensor>),
        body: impl FnOnce(&mut Builder, &[Ssa]) -> Ssa,
    ) -> Result<Value> {
        if volume(labels) > MAX_ELEMENTS {
            return Err(Stop::NeedsOrder);
        }
        // The extent of a loop comes from an operand, which IREE would drop if it saw that it is a splat.
        let mut inputs: Vec<_> = inputs.iter().copied().cloned().collect();
        if !reduced.iter().all(|label| inputs.iter().any(|input| input.labels.contains(label))) {
            let all = union([&inputs[0].labels[..], reduced]);
            inputs[0] = self.apart(&inputs[0], all)?;
        }
        let loops = [labels, reduced].concat();
        let (mut tensors, mut maps, mut scalars) = (Vec::new(), Vec::new(), Vec::new());
        for input in &inputs {
            let stored = input.element.stored();
            let operand = match &input.held {
                Held::Known(table) if input.labels.is_empty() => self.out.scalar(table, stored),
                Held::Known(table) => self.out.table(table, stored),
                Held::Computed(value) if value.is_tensor() => value.clone(),
                Held::Computed(value) => self.out.convert(value, stored),
            };
            scalars.push(Some(operand.clone()).filter(|it| !it.is_tensor()));
            if operand.is_tensor() {
                tensors.push(operand);
                maps.push(subscripts(&loops, &input.labels));
            }
        }
        let output = match start {
            Some(start) => self.out.splat(start, &extents(labels), element.stored()),
            None => self.out.empty(&extents(labels), element.stored()),
        };
        let tensors: Vec<_> = tensors.iter().zip(maps).collect();
        let outputs = [(&output, subscripts(&loops, labels))];
        let mut results = self.out.nest(loops.len(), &tensors, &outputs, |out, arguments| {
            let mut arguments = arguments.iter().cloned();
            let elements: Vec<_> =
                scalars.into_iter().chain([None]).filter_map(|it| it.or_else(|| arguments.next())).collect();
            vec![body(out, &elements)]
        });
        Ok(Value { held: Held::Computed(results.remove(0)), labels: labels.to_vec(), element })
    }

    /// The value in a tensor of its own, with these labels.
    fn apart(&mut self, value: &Value, labels: Vec<Label>) -> Result<Value> {
        let tensor = self.tensor(value, &labels)?;
        Ok(Value { held: Held::Computed(self.out.barrier(&tensor)), labels, element: value.element })
    }

    /// The value as a tensor with exactly these labels, among which are its own.
    pub fn tensor(&mut self, value: &Value, labels: &[Label]) -> Result<Ssa> {
        match &value.held {
            Held::Computed(tensor) if tensor.is_tensor() && value.labels == labels => Ok(tensor.clone()),
            _ if volume(labels) > MAX_ELEMENTS => Err(Stop::NeedsOrder),
            Held::Known(scalar) if value.labels.is_empty() => {
                Ok(self.out.splat(scalar, &extents(labels), value.element.stored()))
            }
            Held::Known(table) if value.labels == labels => Ok(self.out.table(table, value.element.stored())),
            _ => {
                let copy =
                    self.generic(&[value], (labels, &[]), (value.element, None), |_, it| it[0].clone())?;
                self.tensor(&copy, labels)
            }
        }
    }

    /// A value with no labels as a scalar of the host.
    pub fn on_host(&mut self, value: &Value) -> Ssa {
        match &value.held {
            Held::Known(scalar) => self.out.scalar(scalar, value.element),
            Held::Computed(scalar) if !scalar.is_tensor() => scalar.clone(),
            Held::Computed(tensor) => {
                let scalar = self.out.extract(tensor, &[]);
                self.out.convert(&scalar, value.element)
            }
        }
    }

    pub fn elementwise(&mut self, scalar: Scalar, operands: &[&Value], to: Dtype) -> Result<Value> {
        let from = operands[operands.len() - 1].element;
        let mut by_size = operands.to_vec();
        by_size.sort_by_key(|it| it.as_table().is_some());
        let labels = union(by_size.iter().map(|it| &it.labels[..]));
        if volume(&labels) <= MAX_TABLE && operands.iter().all(|it| it.as_table().is_some()) {
            let tables: Vec<_> = operands.iter().filter_map(|it| it.spread(&labels)).collect();
            return match scalar.apply(&tables.iter().collect::<Vec<_>>(), from, to) {
                Ok(table) => Ok(Value::table(table, &labels, to)),
                Err(_) if !self.axes.is_empty() => Err(Stop::NeedsOrder),
                Err(cause) => self.refuse(format!("it has a {cause}")),
            };
        }
        match (scalar.name(), operands) {
            ("arith.select", [condition, a, b]) if condition.as_constant().is_some() => {
                return Ok((*if condition.is_zero() { b } else { a }).clone());
            }
            ("arith.muli", [zero, _] | [_, zero]) if zero.is_zero() => return Ok(Value::zero(to)),
            ("arith.muli", [it, one]) if one.as_integer() == Some(1) => return Ok((*it).clone()),
            ("math.powf", [x, y]) if y.as_constant().is_some_and(|it| it.data.floats() == [2.0]) => {
                return self.op("arith.mulf", &[x, x]);
            }
            _ => {}
        }
        let is_on_host =
            |it: &&Value| !it.element.is_float() && (it.as_host().is_some() || it.as_constant().is_some());
        if !to.is_float() && operands.iter().all(is_on_host) {
            let scalars: Vec<_> = operands.iter().map(|it| self.on_host(it)).collect();
            return Ok(Value::host(self.out.apply(scalar, &scalars.iter().collect::<Vec<_>>(), to)));
        }
        self.generic(operands, (&labels, &[]), (to, None), |out, it| {
            out.in_body(scalar, &it[..operands.len()], from, to)
        })
    }

    /// An elementwise op whose result is of the type of its last operand.
    pub fn op(&mut self, name: &str, operands: &[&Value]) -> Result<Value> {
        self.elementwise(Scalar::named(name), operands, operands[operands.len() - 1].element)
    }

    pub fn compare(&mut self, predicate: &str, a: &Value, b: &Value) -> Result<Value> {
        self.elementwise(Scalar::comparison(predicate), &[a, b], Dtype::I1)
    }

    /// Converts a float, or between an integer and an `index`.
    pub fn convert(&mut self, value: Value, to: Dtype) -> Result<Value> {
        let name = if to.is_float() { "arith.convertf" } else { "arith.index_cast" };
        if value.element == to { Ok(value) } else { self.elementwise(Scalar::named(name), &[&value], to) }
    }

    /// Combines `start` and all of `terms` along `reduced` by an op that has an identity.
    pub fn reduce(
        &mut self,
        scalar: Scalar,
        terms: &Value,
        reduced: &[Label],
        start: &Value,
    ) -> Result<Value> {
        let element = terms.element;
        if reduced.is_empty() {
            return self.elementwise(scalar, &[terms, start], element);
        }
        let labels: Vec<_> = terms.labels.iter().copied().filter(|label| !reduced.contains(label)).collect();
        let total = if scalar.name() == "arith.addf" { wide(element) } else { element.stored() };
        let first = start.as_constant().cloned().unwrap_or_else(|| identity(scalar, total));
        let sum = self.generic(&[terms], (&labels, reduced), (total, Some(&first)), |out, it| {
            let term = out.convert(&it[0], total);
            out.apply(scalar, &[&term, &it[1]], total)
        })?;
        let sum = if element.is_float() { self.convert(sum, element)? } else { Value { element, ..sum } };
        if start.as_constant().is_some() {
            Ok(sum)
        } else {
            self.elementwise(scalar, &[&sum, start], element)
        }
    }

    /// `start` plus the sum along `reduced` of the products of `a` and `b`.
    pub fn contract(&mut self, [a, b]: &[Value; 2], reduced: &[Label], start: &Value) -> Result<Value> {
        let (element, total) = (start.element, wide(start.element));
        let kept = |it: &Value, other: &Value, shared: bool| {
            Vec::from_iter(
                it.labels
                    .iter()
                    .copied()
                    .filter(|it| !reduced.contains(it) && other.labels.contains(it) == shared),
            )
        };
        let (rows, columns) = (kept(a, b, false), kept(b, a, false));
        let labels = [&kept(a, b, true)[..], &rows, &columns].concat();
        let is_reused = volume(&rows).min(volume(&columns)) >= MIN_REUSE_TO_WIDEN;
        let mut widened = |factor: &Value| match factor.element {
            Dtype::F16 if is_reused => {
                self.convert(factor.clone(), total).and_then(|it| self.apart(&it, it.labels.clone()))
            }
            _ => Ok(factor.clone()),
        };
        let (a, b) = (&widened(a)?, &widened(b)?);
        let [multiply, add] =
            if element.is_float() { ["arith.mulf", "arith.addf"] } else { ["arith.muli", "arith.addi"] };
        let sum =
            self.generic(&[a, b], (&labels, reduced), (total, Some(&Tensor::zero(total))), |out, it| {
                let (a, b) = (out.convert(&it[0], total), out.convert(&it[1], total));
                let product = out.elementwise(multiply, &[&a, &b]);
                out.elementwise(add, &[&it[2], &product])
            })?;
        let sum = if element.is_float() { self.convert(sum, element)? } else { Value { element, ..sum } };
        if start.is_zero() { Ok(sum) } else { self.op(add, &[start, &sum]) }
    }

    /// The same elements under the labels `to`, when they are in the order of the labels `from`.
    pub fn regroup(&mut self, value: &Value, from: &[Label], to: Vec<Label>) -> Result<Value> {
        if volume(from) <= MAX_TABLE
            && let Some(table) = value.spread(from)
        {
            return Ok(Value::table(table, &to, value.element));
        }
        let tensor = self.tensor(value, from)?;
        Ok(Value {
            held: Held::Computed(self.out.reshape(&tensor, &extents(&to))),
            labels: to,
            element: value.element,
        })
    }

    /// A tile of the shape `from` as one of the shape `to`.
    pub fn reshape(&mut self, value: &Value, from: &[usize], to: &[usize]) -> Result<Value> {
        let (axes, old, new) = (value.axes(), dimensions(from), dimensions(to));
        if extents(&old) == extents(&new) || axes == value.labels {
            let rename =
                |name: Name| old.iter().position(|it| it.name == name).map_or(name, |index| new[index].name);
            return Ok(value.renamed(rename));
        }
        self.regroup(value, &[&axes[..], &old].concat(), [axes, new].concat())
    }

    /// The indices `start..start + length` along the label of this name, which the value need not have.
    pub fn narrow(&mut self, value: &Value, name: Name, start: usize, length: usize) -> Value {
        let Some(axis) = value.labels.iter().position(|label| label.name == name) else {
            return value.clone();
        };
        let (mut labels, mut offsets) = (value.labels.clone(), vec![0; value.labels.len()]);
        (labels[axis].extent, offsets[axis]) = (length, start);
        let sizes = extents(&labels);
        labels.retain(|label| label.extent > 1);
        match &value.held {
            Held::Known(table) => Value::table(table.narrowed(axis, start, length), &labels, value.element),
            Held::Computed(tensor) => {
                let part = self.out.slice(tensor, &offsets, &sizes);
                Value {
                    held: Held::Computed(self.out.reshape(&part, &extents(&labels))),
                    labels,
                    element: value.element,
                }
            }
        }
    }
}
