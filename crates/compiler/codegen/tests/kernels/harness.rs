//! Builds small dispatches, and runs an image as the runtime library would.

use std::sync::Arc;

use coralnpu_codegen::Cause;
use coralnpu_graph::*;
use coralnpu_image::{Image, Turn};
use coralnpu_sim::{External, Machine, Run};
use coralnpu_target::{DDR, Target};
use fastrand::Rng;

/// A signed value of at most `bits` bits, in which every magnitude and both extremes are likely.
pub fn of_bits(random: &mut Rng, bits: u32) -> i64 {
    match random.u8(..16) {
        0 => i64::MIN >> (64 - bits),
        1 => i64::MAX >> (64 - bits),
        _ => random.i64(..) >> random.u32(64 - bits..64),
    }
}

pub fn encode(element: Element, values: &[i64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(element.bytes())).collect()
}

pub fn decode(element: Element, bytes: &[u8]) -> Vec<i64> {
    let value = |bytes: &[u8]| {
        bytes
            .iter()
            .rev()
            .skip(1)
            .fold(i64::from(bytes[bytes.len() - 1] as i8), |high, &low| high << 8 | i64::from(low))
    };
    bytes.chunks(element.bytes()).map(value).collect()
}

/// Short ways to write a body.
pub trait Build {
    fn op(&mut self, op: Binary, a: ScalarId, b: ScalarId) -> ScalarId;
    fn with(&mut self, op: Binary, a: ScalarId, constant: i64) -> ScalarId;
    fn to(&mut self, element: Element, a: ScalarId) -> ScalarId;
    fn literal(&mut self, element: Element, value: i64) -> ScalarId;
    fn choose(
        &mut self,
        test: (IntPredicate, ScalarId, ScalarId),
        then: ScalarId,
        otherwise: ScalarId,
    ) -> ScalarId;
}

impl Build for Body {
    fn op(&mut self, op: Binary, a: ScalarId, b: ScalarId) -> ScalarId {
        self.push(self.scalars[a].element, ScalarOp::Binary(op, a, b))
    }

    fn with(&mut self, op: Binary, a: ScalarId, constant: i64) -> ScalarId {
        let b = self.literal(self.scalars[a].element, constant);
        self.op(op, a, b)
    }

    fn to(&mut self, element: Element, a: ScalarId) -> ScalarId {
        self.push(element, ScalarOp::Cast(Cast::Signed, a))
    }

    fn literal(&mut self, element: Element, value: i64) -> ScalarId {
        self.push(element, ScalarOp::Constant(value as u64 & (u64::MAX >> (64 - element.bits()))))
    }

    fn choose(
        &mut self,
        (predicate, a, b): (IntPredicate, ScalarId, ScalarId),
        then: ScalarId,
        otherwise: ScalarId,
    ) -> ScalarId {
        let condition = self.push(Element::I1, ScalarOp::CmpI(predicate, a, b));
        self.push(self.scalars[then].element, ScalarOp::Select(condition, then, otherwise))
    }
}

/// An elementwise dispatch of `shape`, whose result goes to `slice` of a last binding of `output_shape`.
pub fn map_into(
    shape: &[usize],
    inputs: &[Element],
    (output_shape, slice): (&[usize], Slice),
    compute: impl FnOnce(&mut Body, &[ScalarId]) -> ScalarId,
) -> Dispatch {
    let mut body = Body::default();
    let arguments: Vec<_> =
        inputs.iter().enumerate().map(|(i, &it)| body.push(it, ScalarOp::Argument(i))).collect();
    let result = compute(&mut body, &arguments);
    body.yields.push(result);
    let element = body.scalars[result].element;
    let mut dispatch = Dispatch::default();
    let mut operand = |element, op| Indexed {
        value: dispatch.push(TensorType::new(shape, element), op),
        map: (0..shape.len()).map(|d| AffineExpr::dimension(d, shape.len())).collect(),
    };
    let op = Arc::new(Structured {
        loops: shape.iter().map(|&extent| Loop { extent, reduces: false }).collect(),
        inputs: inputs.iter().enumerate().map(|(i, &it)| operand(it, ValueOp::Binding(i))).collect(),
        outputs: vec![operand(element, ValueOp::Undefined)],
        body,
    });
    let value = dispatch.push(TensorType::new(shape, element), ValueOp::Structured { op, result: 0 });
    dispatch.bindings = inputs.iter().map(|&it| TensorType::new(shape, it)).collect();
    dispatch.bindings.push(TensorType::new(output_shape, element));
    dispatch.stores.push(Store { value, binding: inputs.len(), slice });
    dispatch
}

pub fn map(
    shape: &[usize],
    inputs: &[Element],
    compute: impl FnOnce(&mut Body, &[ScalarId]) -> ScalarId,
) -> Dispatch {
    map_into(shape, inputs, (shape, Slice::whole(shape)), compute)
}

/// Adds a step that reads `inputs` and writes its last binding, which first holds `before`.
pub fn step(
    model: &mut Model,
    dispatch: Dispatch,
    inputs: &[TensorId],
    before: Option<TensorId>,
) -> TensorId {
    let result = model.push(dispatch.bindings[inputs.len()].bytes(), Source::Result);
    let read = inputs.iter().map(|&input| LayerOperand { before: Some(input), after: None });
    let operands = read.chain([LayerOperand { before, after: Some(result) }]).collect();
    add_layer(model, Some(dispatch), operands);
    result
}

pub fn add_layer(model: &mut Model, dispatch: Option<Dispatch>, operands: Vec<LayerOperand>) {
    let (id, name) = (LayerId(model.steps.len() as u32), format!("step{}", model.steps.len()));
    let layer = Layer { id, executable: name.clone(), export: name.clone(), name };
    model.steps.push(Step::Layer { layer, dispatch: dispatch.map(Arc::new), operands });
}

/// The program of a model that needs no general kernel, or the layers that do.
pub fn try_tuned(model: &Model, target: &Target) -> Result<Image, Vec<(LayerId, Cause)>> {
    let general = |refused: &[_]| if refused.is_empty() { Ok(Vec::new()) } else { Err(refused.to_vec()) };
    Ok(coralnpu_codegen::compile(model, target, general)?.program)
}

pub fn tuned(model: &Model, target: &Target) -> Image {
    try_tuned(model, target).unwrap()
}

pub fn input(model: &mut Model, bytes: usize) -> TensorId {
    let tensor = model.push(bytes, Source::Input);
    model.inputs.push(tensor);
    tensor
}

pub struct Outcome {
    pub outputs: Vec<Vec<u8>>,
    pub instructions: u64,
    pub external_rows: u64,
}

pub fn run(image: &Image, target: &Target, inputs: &[Vec<u8>]) -> Outcome {
    let mut outputs: Vec<Vec<u8>> =
        image.bindings[inputs.len()..].iter().map(|it| vec![0xa5; it.bytes as usize]).collect();
    let mut scratch = vec![0x5a; image.arena_bytes as usize];
    let address = |index: usize| DDR.base + ((index as u32) << 24);
    let mut external = External::new();
    external.map_read_only(address(0), &image.constants).unwrap();
    external.map_writable(address(1), &mut scratch).unwrap();
    for (index, input) in inputs.iter().enumerate() {
        external.map_read_only(address(2 + index), input).unwrap();
    }
    for (index, output) in outputs.iter_mut().enumerate() {
        external.map_writable(address(2 + inputs.len() + index), output).unwrap();
    }
    let mut machine = Machine::new(target.memory, target.board);
    let addresses: Vec<u32> = (0..2 + image.bindings.len()).map(address).collect();
    let (mut instructions, mut external_rows) = (0, 0);
    for Turn { table, loads, kernel } in image.turns(&addresses) {
        table.iter().for_each(|(address, bytes)| machine.write_tcm(*address, bytes).unwrap());
        loads
            .iter()
            .flat_map(|it| &it.segments)
            .for_each(|it| machine.write_tcm(it.address, &it.bytes).unwrap());
        let run = Run { entry: kernel.entry, stack: None, instruction_limit: 1 << 24 };
        let counters = machine.run(&run, &mut external).unwrap();
        instructions += counters.instructions;
        external_rows += counters.external_rows;
    }
    drop(external);
    Outcome { outputs, instructions, external_rows }
}

/// One operand of [`evaluate`].
pub enum Column<'a> {
    Input(Element, &'a [i64]),
    Constant(Element, &'a [i64]),
}

/// The results of a one-dimensional map, and the instructions that it took.
pub fn evaluate(
    columns: &[Column],
    compute: impl FnOnce(&mut Body, &[ScalarId]) -> ScalarId,
) -> (Vec<i64>, u64) {
    let mut model = Model::default();
    let (mut elements, mut tensors, mut inputs, mut length) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for column in columns {
        let (Column::Input(element, values) | Column::Constant(element, values)) = column;
        let bytes = encode(*element, values);
        length = values.len();
        elements.push(*element);
        tensors.push(match column {
            Column::Input(..) => input(&mut model, bytes.len()),
            Column::Constant(..) => model.push(bytes.len(), Source::Constant(bytes.clone().into())),
        });
        inputs.extend(matches!(column, Column::Input(..)).then_some(bytes));
    }
    let dispatch = map(&[length], &elements, compute);
    let element = dispatch.bindings[columns.len()].element;
    let result = step(&mut model, dispatch, &tensors, None);
    model.outputs.push(result);
    let target = Target::default();
    let outcome = run(&tuned(&model, &target), &target, &inputs);
    (decode(element, &outcome.outputs[0]), outcome.instructions)
}
