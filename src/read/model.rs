//! Reads NPU dispatches, and the copies and counted loops between them, into a [`Model`].

use std::collections::HashMap;
use std::sync::Arc;

use coralnpu_graph::{Dispatch, Element, LayerOperand, Model, Offset, Source, Splat, Step, TensorId};
use coralnpu_image::MAX_DEPTH;
use coralnpu_mlir::{Attribute, Module, Operation, Type, Value};

use super::constant::{self, Contents};
use super::loops::{Counted, bounds, linear};
use super::site::{BARRIER, Site, before_aliases, is_alias};
use super::{byte_size, static_bytes};
use crate::record::Record;

/// The most turns that the innermost loop of a launch makes in all.
const MAX_TURNS: u64 = 1 << 16;

pub const COPIES: [&str; 3] = [SLICE, UPDATE, CLONE];
const SLICE: &str = "flow.tensor.slice";
const UPDATE: &str = "flow.tensor.update";
const CLONE: &str = "flow.tensor.clone";

/// Attributes of barriers, with which an importer marks one of [`Model::lengths`], and a result whose padding is not used.
const LENGTH: &str = "coralnpu.length";
const PADDED: &str = "coralnpu.padded";

fn is_padded(value: Value<'_>) -> bool {
    let mut aliases = value.users().into_iter().filter(|&op| is_alias(op));
    aliases.any(|op| op.attribute(PADDED).is_some() || is_padded(op.result()))
}

/// Whether an operation only names a value, which a model reads when a step needs it.
pub fn is_passive(op: Operation<'_>) -> bool {
    let is_scalar = || op.results().iter().all(|result| result.ty().scalar().is_some());
    match op.name() {
        "arith.constant"
        | "flow.tensor.constant"
        | "flow.tensor.empty"
        | "flow.tensor.splat"
        | "util.global.load" => true,
        name => is_alias(op) || (name == BARRIER || name.starts_with("arith.")) && is_scalar(),
    }
}

/// A dispatch for the NPU whose shapes are static.
pub struct StaticSite<'m> {
    pub site: Site<'m>,
    /// `None` if it is for the general path.
    pub dispatch: Option<Arc<Dispatch>>,
}

/// What all the models of a module share. Each constant is read once.
pub struct Sources<'m> {
    pub sites: HashMap<Operation<'m>, StaticSite<'m>>,
    pub symbols: HashMap<String, Operation<'m>>,
    constants: HashMap<Attribute<'m>, Option<Contents>>,
    fast_math: bool,
    /// Whether a constant behind a barrier is a constant all the same. Firmware has nowhere else to get it.
    ignores_barriers: bool,
}

impl<'m> Sources<'m> {
    pub fn new(module: &'m Module<'_>, fast_math: bool, ignores_barriers: bool) -> Self {
        Self {
            sites: HashMap::new(),
            symbols: module.symbols(),
            constants: HashMap::new(),
            fast_math,
            ignores_barriers,
        }
    }

    pub fn reader(&mut self) -> Reader<'_, 'm> {
        let model = Model { fast_math: self.fast_math, ..Model::default() };
        Reader {
            sources: self,
            model,
            inputs: Vec::new(),
            layers: Vec::new(),
            tensors: HashMap::new(),
            loops: Vec::new(),
        }
    }

    /// Whether `op` can be a step of a model.
    pub fn is_step(&mut self, op: Operation<'m>) -> bool {
        self.reader().step(op).is_some()
    }

    pub fn contents(&mut self, attribute: Attribute<'m>) -> Option<Source> {
        Some(
            match self.constants.entry(attribute).or_insert_with(|| constant::contents(attribute)).clone()? {
                Contents::Splat(bits) => splat(attribute.elements_type()?, bits)?,
                Contents::Dense(bytes) => Source::Constant(bytes),
            },
        )
    }

    /// The contents of a tensor or a scalar, if they need no work at run time.
    fn known(&mut self, value: Value<'m>) -> Option<Source> {
        let op = value.producer()?;
        match op.name() {
            _ if !value.ty().is_tensor() => splat(value.ty(), scalar_behind_barriers(value)?),
            "flow.tensor.empty" => Some(Source::Undefined),
            "flow.tensor.splat" => splat(value.ty(), scalar_behind_barriers(op.operands()[0])?),
            "util.global.load" => {
                let global = self.symbols.get(&op.attribute("global")?.as_flat_symbol()?)?;
                self.contents(
                    global.attribute("initial_value").filter(|_| global.attribute("is_mutable").is_none())?,
                )
            }
            _ => self.contents(constant::attribute_of(value)?),
        }
    }
}

fn scalar_behind_barriers(mut value: Value<'_>) -> Option<u64> {
    while let Some(barrier) = value.produced_by(BARRIER).filter(|op| op.results().len() == 1) {
        value = barrier.operands()[0];
    }
    constant::scalar(value)
}

/// Only the width of an element matters to a splat.
fn splat(ty: Type<'_>, bits: u64) -> Option<Source> {
    let bytes = static_bytes(ty.element())? as usize;
    let element =
        [Element::I8, Element::I16, Element::I32, Element::I64].into_iter().find(|it| it.bytes() == bytes)?;
    Some(Source::Splat(Splat { element, bits }))
}

/// A model as it is read.
pub struct Reader<'a, 'm> {
    sources: &'a mut Sources<'m>,
    pub model: Model,
    /// The values that the model's inputs are.
    pub inputs: Vec<Value<'m>>,
    /// Each dispatch, and how often it runs in one launch.
    pub layers: Vec<(Operation<'m>, u64)>,
    tensors: HashMap<Value<'m>, TensorId>,
    /// Those around the operation that is being read, the outermost first.
    loops: Vec<Counted<'m>>,
}

impl<'m> Reader<'_, 'm> {
    /// Adds `op` to the steps. `None` if it cannot be one, and then the model is spoilt.
    pub fn step(&mut self, op: Operation<'m>) -> Option<()> {
        let operands = op.operands();
        let step = match op.name() {
            "flow.dispatch" => self.layer(op)?,
            "scf.for" => return self.repeat(Counted::read(op)?),
            name @ (SLICE | CLONE) => {
                let starts = if name == SLICE { &operands[1..] } else { &[] };
                let offset = self.offset(operands[0].ty(), starts, op.result().ty())?;
                Step::Slice {
                    source: self.tensor(operands[0])?,
                    offset,
                    result: self.define(op.result(), Source::Result)?,
                }
            }
            UPDATE => {
                let (target, part) = (operands[0], *op.operand_group(3).first()?);
                let offset = self.offset(target.ty(), &operands[1..], part.ty())?;
                let (target, part) = (self.tensor(target)?, self.tensor(part)?);
                Step::Update { target, part, offset, result: self.define(op.result(), Source::Result)? }
            }
            _ => return None,
        };
        self.model.steps.push(step);
        Some(())
    }

    fn turns(&self) -> u64 {
        self.loops.iter().map(|it| u64::from(it.count)).product()
    }

    fn layer(&mut self, op: Operation<'m>) -> Option<Step> {
        let (StaticSite { site, dispatch }, record) = (self.sources.sites.get(&op)?, Record::pending(op)?);
        let dispatch = dispatch.clone();
        let mut operands = Vec::new();
        for binding in site.bindings() {
            let before = match binding.before {
                Some(value) => Some(self.tensor(value)?),
                None => None,
            };
            operands.push(LayerOperand {
                before,
                after: binding.after.and_then(|value| self.define(value, Source::Result)),
            });
        }
        self.layers.push((op, self.turns()));
        Some(Step::Layer { layer: record.layer(), dispatch, operands })
    }

    fn repeat(&mut self, counted: Counted<'m>) -> Option<()> {
        let (op, count, body) = (counted.op, counted.count, counted.op.body()?);
        let is_bindable = |value: &Value| value.ty().is_tensor() && byte_size(value.ty()).is_some();
        let turns = self.turns() * u64::from(count);
        if self.loops.len() == MAX_DEPTH
            || !(1..=MAX_TURNS).contains(&turns)
            || !op.results().iter().all(is_bindable)
        {
            return None;
        }
        let first = self.tensors(&op.operands()[3..])?;
        self.loops.push(counted);
        let current = self.define_all(&body.arguments()[1..])?;
        self.model.steps.push(Step::Repeat { count, first, current });
        let ops = body.operations();
        let (&yielded, ops) = ops.split_last()?;
        ops.iter().filter(|&&op| !is_passive(op)).try_for_each(|&op| self.step(op))?;
        let next = self.tensors(&yielded.operands())?;
        self.loops.pop();
        let results = self.define_all(&op.results())?;
        self.model.steps.push(Step::End { next, results });
        Some(())
    }

    /// Where a `part` that starts at the indices `starts` is in the `whole`. IREE's parts are contiguous.
    fn offset(&self, whole: Type<'m>, starts: &[Value<'m>], part: Type<'m>) -> Option<Offset> {
        let (shape, room) = (whole.shape()?, byte_size(whole)?.checked_sub(byte_size(part)?)?);
        let mut offset = Offset::default();
        for (axis, &start) in starts.iter().take(shape.len()).enumerate() {
            let stride = byte_size(whole.element().tensor_of(&shape[axis + 1..]))?;
            offset = offset.plus(stride.into(), &linear(start, &self.loops)?)?;
        }
        (bounds(&offset, &self.loops).1 <= room.into()).then_some(offset)
    }

    pub fn define(&mut self, value: Value<'m>, source: Source) -> Option<TensorId> {
        let tensor = self.model.push(byte_size(value.ty())? as usize, source);
        self.bind(value, tensor);
        Some(tensor)
    }

    pub fn bind(&mut self, value: Value<'m>, tensor: TensorId) {
        self.tensors.insert(value, tensor);
    }

    fn define_all(&mut self, values: &[Value<'m>]) -> Option<Vec<TensorId>> {
        values.iter().map(|&value| self.define(value, Source::Result)).collect()
    }

    pub fn tensors(&mut self, values: &[Value<'m>]) -> Option<Vec<TensorId>> {
        values.iter().map(|&value| self.tensor(value)).collect()
    }

    /// The tensor that holds a value. A scalar is a tensor of one element.
    pub fn tensor(&mut self, value: Value<'m>) -> Option<TensorId> {
        let tensor = self.behind_aliases(value)?;
        let mut aliases = std::iter::successors(value.producer().filter(|&op| is_alias(op)), |op| {
            op.operands()[0].producer().filter(|&op| is_alias(op))
        });
        if aliases.any(|op| op.attribute(LENGTH).is_some()) && !self.model.lengths.contains(&tensor) {
            self.model.lengths.push(tensor);
        }
        Some(tensor)
    }

    /// The model's outputs. It keeps its lengths only if nothing needs all of any.
    pub fn outputs(&mut self, values: &[Value<'m>]) -> Option<Vec<TensorId>> {
        let tensors = self.tensors(values);
        if !values.iter().all(|&value| is_padded(before_aliases(value))) {
            self.model.lengths.clear();
        }
        tensors
    }

    fn behind_aliases(&mut self, mut value: Value<'m>) -> Option<TensorId> {
        // The outermost barrier that is not the launch's own.
        let mut barrier = None;
        while let Some(alias) = value.producer().filter(|&op| is_alias(op)) {
            if alias.name() == BARRIER && !self.sources.ignores_barriers && !self.is_in_loop(value) {
                barrier.get_or_insert(value);
            }
            value = alias.operands()[0];
        }
        let known = self.sources.known(value);
        let source = match barrier.filter(|_| known.is_some()) {
            Some(hidden) => {
                value = hidden;
                None
            }
            None => known,
        };
        match (self.tensors.get(&value), source) {
            (Some(&tensor), _) => Some(tensor),
            (None, Some(source)) => self.define(value, source),
            (None, None) if self.is_in_loop(value) => self.counter(value),
            (None, None) => {
                let tensor = self.define(value, Source::Input)?;
                self.model.inputs.push(tensor);
                self.inputs.push(value);
                Some(tensor)
            }
        }
    }

    fn is_in_loop(&self, value: Value<'m>) -> bool {
        let makes = |it: &Counted<'m>| match value.producer() {
            Some(op) => op.ancestors().any(|parent| parent == it.op) && op != it.op,
            None => it.op.body().is_some_and(|body| body.arguments().contains(&value)),
        };
        self.loops.iter().any(makes)
    }

    /// An integer that follows the loops' counters, as a moving slice of a table of all its values.
    fn counter(&mut self, value: Value<'m>) -> Option<TensorId> {
        let bytes =
            static_bytes(value.ty().element()).filter(|&bytes| Some(bytes) == byte_size(value.ty()))?;
        let number =
            linear(value.produced_by("flow.tensor.splat").map_or(value, |op| op.operands()[0]), &self.loops)?;
        let (mut values, mut strides) = (vec![number.start], Vec::new());
        for (depth, it) in self.loops.iter().enumerate() {
            let (count, stride) = (i64::from(it.count), number.strides.get(depth).copied().unwrap_or(0));
            values =
                values.iter().flat_map(|outer| (0..count).map(move |turn| outer + turn * stride)).collect();
            strides = strides.iter().map(|outer| outer * count).chain([bytes.into()]).collect();
        }
        let table: Arc<[u8]> =
            values.iter().flat_map(|it| it.to_le_bytes().into_iter().take(bytes as usize)).collect();
        let source = self.model.push(table.len(), Source::Constant(table));
        let result = self.model.push(bytes as usize, Source::Result);
        self.model.steps.push(Step::Slice { source, offset: Offset { start: 0, strides }, result });
        Some(result)
    }
}
