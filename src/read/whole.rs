//! A function that runs wholly on the NPU, as one launch, or the reason why it does not.

use coralnpu_firmware::Port;
use coralnpu_image::Image;
use coralnpu_mlir::{Attribute, Diagnostic, Elements, Module, Operation, Type, Value};
use coralnpu_target::ROW_BYTES;

use super::constant;
use super::interface::Side;
use super::launches::{self, Launched, tied_inputs};
use super::site::Site;
use crate::devices::Devices;
use crate::dialect::{BIND, LAUNCH, VIEW};
use crate::record::Record;

/// Operations whose result holds the bytes of the operand at the same position.
const CARRIERS: [&str; 8] = [
    BIND,
    VIEW,
    "flow.tensor.bitcast",
    "flow.tensor.reshape",
    "hal.tensor.barrier",
    "hal.tensor.export",
    "hal.tensor.import",
    "util.optimization_barrier",
];

/// What else may lie beside the launch. Nothing comes of these unless it or a result uses them.
const HARMLESS: [&str; 8] = [
    "arith.constant",
    "arith.index_cast",
    "flow.tensor.constant",
    "flow.tensor.empty",
    "flow.tensor.splat",
    "hal.fence.signal",
    "util.global.load",
    "util.return",
];

const STORE: &str = "util.global.store";

pub struct Whole<'m> {
    /// Its arena also has room for the arguments that the launch does not use.
    pub image: Image<&'m [u8]>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub state: Vec<u8>,
}

impl<'m> Whole<'m> {
    pub fn read(module: &'m Module<'_>) -> Result<Self, Diagnostic<'m>> {
        let nowhere =
            |cause: &str| module.context().unknown_location().error(format!("cannot export: {cause}"));
        if Devices::read(module).is_none() {
            return Err(nowhere("the NPU is not a target; name it with --iree-hal-target-device=coralnpu"));
        }
        let function = entry(module).ok_or_else(|| nowhere("there is no public function"))?;
        let [arguments, results] = Side::both(function);
        let mut parameters = function.body().map(|it| it.arguments()).unwrap_or_default();
        parameters.retain(|it| it.ty().to_string() != "!hal.fence");
        let port = |side: &Side<'m>, index, ty: Option<Type<'m>>| {
            side.port(index, ty).ok_or_else(|| {
                let (name, ty) = (side.name(index), ty.map_or("unknown".into(), |ty| ty.to_string()));
                refuse(
                    function,
                    format!("'{name}' needs a static shape and a plain type, and its type is {ty}"),
                )
            })
        };
        let input = |(index, &value)| port(&arguments, index, argument_type(value));
        let mut inputs = parameters.iter().enumerate().map(input).collect::<Result<Vec<_>, _>>()?;

        let Launched { launch, mut image, .. } = only_launch(module, function)?;
        let mut state = None;
        let mut offsets = vec![None; inputs.len()];
        for (index, (operand, binding)) in launch.operands().into_iter().zip(&image.bindings).enumerate() {
            let source = origin(operand);
            match (parameters.iter().position(|&it| it == source), binding.arena_offset) {
                (Some(argument), Some(offset)) if offsets[argument].is_none() => {
                    offsets[argument] = Some(offset)
                }
                (None, None) if state.is_none() => {
                    state = Some(read_state(module, launch, index, binding.bytes)?)
                }
                _ => return Err(prepared_by_host(launch, source)),
            }
        }
        let is_stray =
            |op: &Operation<'m>| op.name() == STORE && state.as_ref().is_none_or(|(store, _)| store != op);
        if let Some(store) = function.children().into_iter().find(is_stray) {
            return Err(refuse(store, "it keeps state that the host has to store"));
        }
        for (port, offset) in inputs.iter_mut().zip(&offsets) {
            port.arena_offset = offset.unwrap_or(image.arena_bytes.next_multiple_of(ROW_BYTES));
            image.arena_bytes = image.arena_bytes.max(port.arena_offset.saturating_add(port.bytes));
        }

        // The bindings of the results that are tied to no input follow those of the inputs.
        let untied = launch.results().into_iter().zip(tied_inputs(launch)).filter(|(_, tie)| tie.is_none());
        let written: Vec<_> =
            untied.map(|(result, _)| result).zip(&image.bindings[launch.operands().len()..]).collect();
        let output = |(index, value): (usize, Value<'m>)| {
            let port = port(&results, index, result_type(value))?;
            let binding = written.iter().find(|(result, _)| *result == origin(value));
            // An argument that the launch does not take stays as it is, so it can be a result where it lies.
            let argument = parameters.iter().position(|&it| it == origin(value));
            let untouched = argument.filter(|&it| offsets[it].is_none()).map(|it| inputs[it].arena_offset);
            let offset = binding.and_then(|(_, binding)| binding.arena_offset);
            let offset = offset.or(untouched).or((port.bytes == 0).then_some(0));
            let missing = || refuse(function, format!("the host has to make the result '{}'", port.name));
            Ok(Port { arena_offset: offset.ok_or_else(missing)?, ..port })
        };
        let returned = function.child("util.return").map(Operation::operands).unwrap_or_default();
        let outputs = returned.into_iter().enumerate().map(output).collect::<Result<_, _>>()?;
        Ok(Self { image, inputs, outputs, state: state.map(|(_, bytes)| bytes).unwrap_or_default() })
    }
}

fn refuse<'m>(op: Operation<'m>, cause: impl std::fmt::Display) -> Diagnostic<'m> {
    op.location().error(format!("cannot export: {cause}"))
}

fn prepared_by_host<'m>(launch: Operation<'m>, source: Value<'m>) -> Diagnostic<'m> {
    let op = source.producer().unwrap_or(launch);
    refuse(op, format!("the host has to prepare an operand of a layer, with {}", op.name()))
}

/// The public function. One that came through Torch only waits for its asynchronous twin.
fn entry<'m>(module: &'m Module<'_>) -> Option<Operation<'m>> {
    let is_entry = |op: &Operation<'m>| op.name() == "util.func" && op.is_public() && op.body().is_some();
    let function = module.operation().children().into_iter().find(is_entry)?;
    Some(module.symbols().get(&format!("{}$async", function.symbol_name()?)).copied().unwrap_or(function))
}

/// The launch of a function in which the host has nothing else to do.
fn only_launch<'m>(module: &'m Module<'_>, function: Operation<'m>) -> Result<Launched<'m>, Diagnostic<'m>> {
    if let Some(site) = Site::all(module).first() {
        let reason = Record::read_all(site.op).pop().map(|it| format!(": {}", it.reason)).unwrap_or_default();
        return Err(refuse(site.op, format!("layer '{}' needs the host{reason}", site.layer())));
    }
    let ops = &function.walk()[1..];
    if let Some(&op) = ops.iter().find(|op| op.name().starts_with("scf.") || !op.successors().is_empty()) {
        return Err(refuse(
            op,
            format!("it has a branch or a loop that the host has to run ({})", op.name()),
        ));
    }
    let is_known = |name| [&CARRIERS[..], &HARMLESS, &[LAUNCH, STORE]].iter().any(|it| it.contains(&name));
    if let Some(&op) = ops.iter().find(|op| !is_known(op.name())) {
        let layer = op.location().name().map(|name| format!(" for layer '{name}'")).unwrap_or_default();
        return Err(refuse(op, format!("the host has to run {}{layer}", op.name())));
    }
    let mut launches = launches::all(module)?.into_iter();
    match (launches.next(), launches.next()) {
        (Some(only), None) if only.launch.parent() == Some(function) => Ok(only),
        (Some(first), second) => {
            let launch = second.unwrap_or(first).launch;
            let layer = Record::read_all(launch).first().map(|it| it.layer.clone()).unwrap_or_default();
            Err(refuse(launch, format!("layer '{layer}' cannot be in one program with the other layers")))
        }
        (None, _) => Err(refuse(function, "it has nothing for the NPU to do")),
    }
}

/// The value whose bytes `value` holds.
fn origin(value: Value<'_>) -> Value<'_> {
    let Some(op) = value.producer() else { return value };
    // A launch takes a scalar as a tensor of one element.
    let is_scalar = op.name() == "arith.index_cast"
        || op.name() == "flow.tensor.splat"
            && value.ty().shape().is_some_and(|it| it.iter().all(|&it| it == 1));
    let position = op.results().iter().position(|&it| it == value).unwrap_or(0);
    if is_scalar || CARRIERS.contains(&op.name()) { origin(op.operands()[position]) } else { value }
}

fn argument_type(argument: Value<'_>) -> Option<Type<'_>> {
    match argument.users().into_iter().find(|user| user.name() == "hal.tensor.import") {
        Some(import) => import.attribute("target_encoding")?.as_type(),
        None => argument.ty().scalar().map(|_| argument.ty()),
    }
}

fn result_type(result: Value<'_>) -> Option<Type<'_>> {
    match result.produced_by("hal.tensor.export") {
        Some(export) => {
            // A result stays dynamic when the batch is fixed, with constants for its sizes.
            let ty = export.attribute("source_encoding")?.as_type()?;
            let mut sizes =
                export.operands().into_iter().skip(1).map(|it| constant::scalar(it)?.try_into().ok());
            Some(ty.element().tensor_with(ty.dimensions().into_iter().map(|it| it.or_else(|| sizes.next()?))))
        }
        None => result.ty().scalar().map(|_| result.ty()),
    }
}

/// The store that keeps the launch's input at `index` for the next call, and the bytes that it starts as.
fn read_state<'m>(
    module: &'m Module<'_>,
    launch: Operation<'m>,
    index: usize,
    bytes: u32,
) -> Result<(Operation<'m>, Vec<u8>), Diagnostic<'m>> {
    let source = origin(launch.operands()[index]);
    let read = || {
        let global = |op: Operation<'m>| op.attribute("global").and_then(Attribute::as_flat_symbol);
        let name = global(source.produced_by("util.global.load")?)?;
        let result = launch.results()[tied_inputs(launch).iter().position(|&tie| tie == Some(index))?];
        let store = launch.parent()?.children().into_iter().find(|&op| {
            op.name() == STORE && global(op).as_ref() == Some(&name) && origin(op.operands()[0]) == result
        })?;
        let (Elements::Dense(pattern) | Elements::Splat(pattern)) =
            module.symbols().get(&name)?.attribute("initial_value")?.as_elements()?;
        Some((store, pattern.iter().copied().cycle().take(bytes as usize).collect()))
    };
    read().ok_or_else(|| prepared_by_host(launch, source))
}
