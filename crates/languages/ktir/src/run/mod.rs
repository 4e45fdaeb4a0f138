//! The interpreter. Each point of the grid is a core that runs the whole function.

mod access;
mod core;
mod execute;
mod grid;
mod inter_tile;
mod lx;
mod matmul;
mod memory;
mod structured;
mod view;

use crate::ir::{Binding, Dtype, Function, Kind, Value};
use crate::latency::{Counters, Hardware};
use crate::tensor::Tensor;
use crate::{Error, ErrorKind, Result, limits};

pub use self::memory::STICK_BYTES;

/// An array, little-endian, which the kernel changes in place.
pub struct Array<'a> {
    pub element: Dtype,
    pub bytes: &'a mut [u8],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Float(f64),
}

pub enum Argument<'a> {
    Scalar(Number),
    Array(Array<'a>),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub hardware: Hardware,
    /// At most so many threads, or with 0 one for each processor. No result depends on it.
    pub threads: usize,
    /// Whether the counters list each op.
    pub trace: bool,
    /// Whether two cores that write different values to one address get a warning, and not an error.
    pub allow_races: bool,
}

#[derive(Debug, PartialEq, serde::Serialize)]
pub struct Outcome {
    /// One for each core.
    pub counters: Vec<Counters>,
    pub warnings: Vec<Error>,
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        match text {
            "true" | "false" => Some(Self::Integer((text == "true").into())),
            _ => text.parse().map(Self::Integer).ok().or_else(|| text.parse().map(Self::Float).ok()),
        }
    }

    /// Its value as the argument `parameter`.
    pub fn as_argument(self, parameter: &Value) -> std::result::Result<Tensor, String> {
        let element = parameter.ty.element();
        let refusal = |value| format!("{} has the type {element}, which cannot hold {value}", parameter.name);
        match self {
            Self::Integer(value) if element.is_float() => Ok(Tensor::float(element, value as f32)),
            Self::Float(value) if element.is_float() => Ok(Tensor::float(element, value as f32)),
            Self::Integer(value) if element.holds(value.into()) => Ok(Tensor::integer(element.wrap(value))),
            Self::Float(value) if value as i64 as f64 == value => {
                Self::Integer(value as i64).as_argument(parameter)
            }
            Self::Integer(value) => Err(refusal(value.to_string())),
            Self::Float(value) => Err(refusal(value.to_string())),
        }
    }
}

/// Puts named arguments in the order of the signature.
pub fn in_order<T>(function: &Function, named: Vec<(String, T)>) -> Result<Vec<Option<T>>> {
    let fail = |message| Err(function.position.error(ErrorKind::Argument, message));
    let names: Vec<_> = function.arguments().map(|it| it.name.as_str()).collect();
    let mut ordered: Vec<_> = names.iter().map(|_| None).collect();
    for (name, value) in named {
        let Some(index) = names.iter().position(|other| *other == name) else {
            return fail(format!(
                "@{} has no argument {name}; it takes ({})",
                function.name,
                names.join(", ")
            ));
        };
        if ordered[index].replace(value).is_some() {
            return fail(format!("the argument {name} is given twice"));
        }
    }
    Ok(ordered)
}

/// Checks that each argument that is bound to an array is a pointer, and is viewed with the array's element type.
pub fn check_arrays(function: &Function) -> Result<()> {
    let element =
        |it: &Option<Binding>| if let Some(Binding::Array(_, element)) = it { Some(*element) } else { None };
    check_elements(function, function.bindings.iter().map(element))
}

fn check_elements(function: &Function, arrays: impl Iterator<Item = Option<Dtype>>) -> Result<()> {
    let ops = function.body.walk();
    for (&argument, element) in function.body.arguments.iter().zip(arrays) {
        let (Value { name, ty, .. }, Some(element)) = (&function.values[argument], element) else { continue };
        if !matches!(ty.element(), Dtype::Index | Dtype::I64) {
            let message = format!("{name} has the type {ty}, so it takes a number and not an array");
            return Err(function.position.error(ErrorKind::Argument, message));
        }
        let views = ops.iter().filter(|op| matches!(op.kind, Kind::View(_)) && op.operands[0] == argument);
        let mut views = views.map(|op| (op.position, function.ty(op.results[0])));
        if let Some((position, view)) = views.find(|(_, view)| view.element().stored() != element.stored()) {
            let message = format!("{name} is an array of {element}, and this is a {view} of it");
            return Err(position.error(ErrorKind::Argument, message));
        }
    }
    Ok(())
}

/// Checks what the interpreter keeps beside LX.
fn check_size(function: &Function) -> Result<()> {
    let Function { name, position, values, body, .. } = function;
    position.require(function.cores() * values.len() <= limits::CORE_VALUES, || {
        format!("the cores of @{name} have more than the limit of {} values in all", limits::CORE_VALUES)
    })?;
    let constants = body.walk().into_iter().filter(|op| matches!(op.kind, Kind::Constant(_)));
    let elements: usize = constants.map(|op| function.ty(op.results[0]).elements()).sum();
    position.require(elements <= limits::CONSTANT_ELEMENTS, || {
        format!("the constants of @{name} have more than the limit of {} elements", limits::CONSTANT_ELEMENTS)
    })
}

/// Runs `function`. `arguments` come from [`in_order`]; only one that the kernel never uses may be missing.
pub fn run(function: &Function, arguments: Vec<Option<Argument>>, options: &Options) -> Result<Outcome> {
    let refuse = |message| function.position.error(ErrorKind::Argument, message);
    let missing = function.arguments().zip(&arguments).filter(|(it, given)| given.is_none() && it.uses > 0);
    if let names @ [_, ..] = &missing.map(|(it, _)| it.name.as_str()).collect::<Vec<_>>()[..] {
        return Err(refuse(format!("@{} needs a value for {}", function.name, names.join(", "))));
    }
    let element = |it: &Option<Argument>| {
        if let Some(Argument::Array(array)) = it { Some(array.element) } else { None }
    };
    check_elements(function, arguments.iter().map(element))?;
    options.hardware.validate().map_err(refuse)?;
    check_size(function)?;
    let mut memory = memory::Memory::new(function.cores(), options);
    let mut scalars = Vec::new();
    for (parameter, argument) in function.arguments().zip(arguments) {
        scalars.push(match argument {
            Some(Argument::Array(array)) => Tensor::integer(memory.allocate(&parameter.name, array)),
            Some(Argument::Scalar(number)) => number.as_argument(parameter).map_err(refuse)?,
            None => Tensor::zero(parameter.ty.element()),
        });
    }
    let counters = grid::run(function, &scalars, &mut memory, options)?;
    Ok(Outcome { counters, warnings: memory.into_warnings() })
}
