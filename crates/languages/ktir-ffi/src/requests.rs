//! What each call asks, and what it gives.

use ktir::ir::{Function, Kind, Module, Op, Type, dtype_named};
use ktir::latency::{Counters, Hardware, Pipeline, Report};
use ktir::run::{self, Argument, Array, Number, Options, Outcome};
use ktir::{Error, ErrorKind, Position, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Run {
    function: String,
    arguments: Vec<(String, Given)>,
    hardware: Hardware,
    threads: usize,
    trace: bool,
    allow_races: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Given {
    /// As text, since JSON has no infinity.
    Scalar(String),
    /// The element type of the next buffer.
    Array(String),
}

#[derive(Deserialize)]
struct Priced {
    hardware: Hardware,
    counters: Vec<Counters>,
    pipeline: Pipeline,
    as_text: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Reported {
    Text(String),
    Fields(Box<Report>),
}

fn refusal(cause: impl ToString) -> Error {
    Position::default().error(ErrorKind::Argument, cause.to_string())
}

pub fn describe(module: &Module) -> Value {
    let describe = |function: &Function| {
        let arguments: Vec<_> = function.arguments().map(|it| &it.name).collect();
        let views: Vec<_> =
            function.body.walk().into_iter().filter_map(|op| describe_view(function, op)).collect();
        json!({"name": function.name, "grid": function.grid, "arguments": arguments, "views": views})
    };
    module.functions.iter().map(describe).collect()
}

/// A size that only a run knows is given as the name of its value.
fn describe_view(function: &Function, op: &Op) -> Option<Value> {
    let (Kind::View(view), Type::View(extents, element)) = (&op.kind, function.ty(*op.results.first()?))
    else {
        return None;
    };
    let mut names = op.operands.iter().map(|&value| &function.values[value].name);
    let pointer = names.next();
    let size = |(size, extent): (&Option<i64>, &Option<usize>)| match (size, extent) {
        (Some(size), _) => json!(size),
        (None, extent) => {
            names.next().map(|name| extent.map_or(json!(format!("%{name}")), Value::from)).into()
        }
    };
    let shape: Vec<_> = view.sizes.iter().zip(extents).map(size).collect();
    Some(json!({"pointer": pointer, "shape": shape, "dtype": element.to_string()}))
}

pub fn run(module: &Module, request: &[u8], buffers: Vec<&mut [u8]>) -> Result<Outcome> {
    let Run { function, arguments, hardware, threads, trace, allow_races } =
        serde_json::from_slice(request).map_err(refusal)?;
    let function = module.function(Some(&function)).map_err(refusal)?;
    let mut buffers = buffers.into_iter();
    let argument = |(name, given): (String, Given)| {
        let argument = match given {
            Given::Scalar(text) => Number::parse(&text).map(Argument::Scalar),
            Given::Array(ty) => dtype_named(&ty)
                .zip(buffers.next())
                .map(|(element, bytes)| Argument::Array(Array { element, bytes })),
        };
        argument.ok_or_else(|| refusal(format!("{name} has a type that KTIR lacks"))).map(|it| (name, it))
    };
    let arguments = run::in_order(function, arguments.into_iter().map(argument).collect::<Result<_>>()?)?;
    run::run(function, arguments, &Options { hardware, threads, trace, allow_races })
}

pub fn report(request: &[u8]) -> Result<Reported> {
    let Priced { hardware, counters, pipeline, as_text } =
        serde_json::from_slice(request).map_err(refusal)?;
    hardware.validate().map_err(refusal)?;
    let counters = if counters.is_empty() { vec![Counters::default()] } else { counters };
    let report = Report::new(&hardware, &counters, pipeline);
    Ok(if as_text { Reported::Text(report.to_string()) } else { Reported::Fields(Box::new(report)) })
}
