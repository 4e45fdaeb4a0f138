//! One core: its values, and the blocks that it is in. It can stop at an inter-tile op and go on later.

use std::sync::Arc;

use super::Options;
use super::lx::{Lx, TensorId};
use super::memory::Port;
use super::view::{BoundTile, View};
use crate::ir::{Block, Function, Kind, Op, ValueId};
use crate::latency::{Meter, Work};
use crate::tensor::Tensor;
use crate::{Error, ErrorKind, Result, limits};

#[derive(Clone, Default)]
pub enum Value<'k> {
    /// Dead, or the result of a reduction of which this core is no consumer.
    #[default]
    Absent,
    /// A scalar or a tensor. In the body of a structured op, a scalar is a tensor over the loops.
    Data(Tensor, TensorId),
    View(View),
    Tile(Arc<BoundTile<'k>>),
    Future(Arc<Future>),
}

pub struct Future {
    /// The core's group and its partial result, if it is a producer.
    pub partial: Option<(i64, Tensor)>,
}

#[derive(Clone)]
struct Frame<'k> {
    block: &'k Block,
    next: usize,
    /// The loop or the condition that the block belongs to.
    owner: Option<&'k Op>,
    counter: i64,
    step: i64,
    trips_left: u64,
}

#[derive(Clone)]
pub struct Core<'k> {
    pub id: usize,
    pub function: &'k Function,
    pub meter: Meter,
    pub lx: Lx,
    /// The first index and the length of each loop, in the body that is running.
    pub loops: Vec<(i64, usize)>,
    /// The inter-tile reduction at which it has stopped, and its operands.
    pub waiting: Option<(&'k Op, Vec<Value<'k>>)>,
    values: Vec<Value<'k>>,
    frames: Vec<Frame<'k>>,
    iterations_left: u64,
}

impl<'k> Frame<'k> {
    /// For a block that is not a loop's.
    fn once(block: &'k Block, owner: Option<&'k Op>) -> Self {
        Self { block, next: 0, owner, counter: 0, step: 0, trips_left: 0 }
    }
}

impl Value<'_> {
    /// The reader has checked the type, and [`Core::operands`] that it is there.
    pub fn tensor(&self) -> &Tensor {
        let Self::Data(tensor, _) = self else { unreachable!("the value is a scalar or a tensor") };
        tensor
    }

    pub fn integer(&self) -> i64 {
        self.tensor().data.integers()[0]
    }

    pub fn view(&self) -> &View {
        let Self::View(view) = self else { unreachable!("the value is a view") };
        view
    }
}

impl<'k> Core<'k> {
    pub fn new(id: usize, function: &'k Function, arguments: &[Tensor], options: &Options) -> Self {
        let mut values = vec![Value::Absent; function.values.len()];
        for (&value, argument) in function.body.arguments.iter().zip(arguments) {
            values[value] = Value::Data(argument.clone(), None);
        }
        Self {
            id,
            function,
            meter: Meter::new(&options.hardware, function.cores(), options.trace),
            lx: Lx::new(options.hardware.lx_bytes()),
            loops: Vec::new(),
            waiting: None,
            values,
            frames: vec![Frame::once(&function.body, None)],
            iterations_left: limits::ITERATIONS,
        }
    }

    pub fn fault(&self, op: &Op, cause: impl std::fmt::Display) -> Error {
        op.position.error(ErrorKind::Execution, format!("{} on core {} {cause}", op.definition.name, self.id))
    }

    /// A tensor that takes LX of its own.
    pub fn fresh(&mut self, tensor: Tensor) -> Value<'k> {
        Value::Data(tensor, self.lx.new_id())
    }

    /// Names values that `op` gives.
    pub fn bind(
        &mut self,
        op: &Op,
        names: &[ValueId],
        values: impl IntoIterator<Item = Value<'k>>,
    ) -> Result<()> {
        for (&name, mut value) in names.iter().zip(values) {
            let ty = self.function.ty(name);
            match &mut value {
                Value::Data(_, id) if !ty.is_tensor() => *id = None,
                Value::Data(_, Some(id)) => {
                    let bytes = ty.elements() * ty.element().stored().bytes();
                    self.lx.hold(*id, bytes).map_err(|()| {
                        let (core, left, name) = (self.id, self.lx.left, op.definition.name);
                        let message = format!("LX overflow on core {core}: {name} requests {bytes} bytes for a {ty}, and {left} bytes are left");
                        op.position.error(ErrorKind::LxOverflow, message)
                    })?;
                }
                _ => {}
            }
            self.values[name] = value;
        }
        Ok(())
    }

    fn free(&mut self, name: ValueId) -> Value<'k> {
        let value = std::mem::take(&mut self.values[name]);
        if let Value::Data(_, Some(id)) = value {
            self.lx.release(id);
        }
        value
    }

    fn take(&mut self, name: ValueId) -> Value<'k> {
        if self.function.values[name].dies_at_use { self.free(name) } else { self.values[name].clone() }
    }

    fn operands(&mut self, op: &Op) -> Result<Vec<Value<'k>>> {
        let operands: Vec<_> = op.operands.iter().map(|&name| self.take(name)).collect();
        let is_loop = matches!(op.kind, Kind::For(_));
        match operands.iter().position(|it| matches!(it, Value::Absent)).filter(|_| !is_loop) {
            Some(index) => {
                let name = &self.function.values[op.operands[index]].name;
                Err(self.fault(op, format!("uses %{name}, which only the consumers of its reduction have")))
            }
            None => Ok(operands),
        }
    }

    /// Gives what the block yields, and frees all that it defined.
    fn leave(&mut self, block: &Block) -> Vec<Value<'k>> {
        let yields = block.yields.iter().map(|&name| self.take(name)).collect();
        for &name in block.ops.iter().flat_map(|op| &op.results).chain(&block.arguments) {
            self.free(name);
        }
        yields
    }

    /// Runs a region of `op`, in which there is no inter-tile op.
    pub fn call(
        &mut self,
        port: &mut Port,
        op: &Op,
        block: &'k Block,
        arguments: Vec<Value<'k>>,
    ) -> Result<Vec<Value<'k>>> {
        self.bind(op, &block.arguments, arguments)?;
        self.frames.push(Frame::once(block, None));
        self.resume(port)?;
        self.frames.pop();
        Ok(self.leave(block))
    }

    /// Runs until it waits, or to the end of the function or of the region that was called.
    pub fn resume(&mut self, port: &mut Port) -> Result<()> {
        while self.waiting.is_none() {
            let frame = self.frames.last_mut().expect("the function's frame stays");
            let Some(op) = frame.block.ops.get(frame.next) else {
                let Some(owner) = frame.owner else {
                    if self.frames.len() == 1 {
                        // The core has finished, and a large grid could not keep the tensors of all.
                        self.values = Vec::new();
                    }
                    break;
                };
                let mut frame = self.frames.pop().expect("it was just seen");
                let yields = self.leave(frame.block);
                frame.counter = frame.counter.wrapping_add(frame.step);
                self.repeat(owner, frame, yields)?;
                continue;
            };
            frame.next += 1;
            let operands = self.operands(op)?;
            match &op.kind {
                Kind::For(body) => self.start_loop(op, body, operands)?,
                Kind::If(branches) => {
                    let block = &branches[usize::from(operands[0].integer() == 0)];
                    self.frames.push(Frame::once(block, Some(op)));
                }
                Kind::Reduce(..) => self.waiting = Some((op, operands)),
                _ => self.execute(port, op, &operands)?,
            }
        }
        Ok(())
    }

    fn start_loop(&mut self, op: &'k Op, block: &'k Block, mut operands: Vec<Value<'k>>) -> Result<()> {
        let [counter, end, step] = [0, 1, 2].map(|index| operands[index].integer());
        if step <= 0 {
            return Err(self.fault(op, format!("has the step {step}, which must be positive")));
        }
        let trips_left = if end > counter { end.abs_diff(counter).div_ceil(step as u64) } else { 0 };
        self.iterations_left = self.iterations_left.checked_sub(trips_left).ok_or_else(|| {
            self.fault(op, format!("takes the core past the limit of {} iterations", limits::ITERATIONS))
        })?;
        self.repeat(
            op,
            Frame { block, next: 0, owner: Some(op), counter, step, trips_left },
            operands.split_off(3),
        )
    }

    /// Starts the next trip of a loop with `carried`, or else makes those the results of `op`.
    fn repeat(&mut self, op: &'k Op, frame: Frame<'k>, carried: Vec<Value<'k>>) -> Result<()> {
        if frame.trips_left == 0 {
            self.meter.charge(op.definition, Work::Elements(0));
            return self.bind(op, &op.results, carried);
        }
        let most = limits::TRACED_OPS / self.function.cores();
        if self.meter.counters.trace.as_ref().is_some_and(|trace| trace.len() > most) {
            return Err(self.fault(op, format!("takes the core's trace past the limit of {most} ops")));
        }
        let counter = Value::Data(Tensor::integer(frame.counter), None);
        self.bind(op, &frame.block.arguments, [counter].into_iter().chain(carried))?;
        self.frames.push(Frame { next: 0, trips_left: frame.trips_left - 1, ..frame });
        Ok(())
    }
}
