//! Chooses the function to run, and makes up its arguments.

use std::ffi::OsStr;
use std::path::Path;

use coralnpu_report::Function;

use crate::arguments::joined;
use crate::error::{Error, Result};
use crate::runner::values::Value;
use crate::seeded::{self, Input};
use crate::tensor::TensorType;

/// The function of that name, or else the only one that takes no fences.
pub fn function(model: &Path, functions: &[Function], name: Option<&OsStr>) -> Result<Function> {
    let callable: Vec<_> =
        functions.iter().filter(|it| it.inputs.iter().all(|ty| ty != "!hal.fence")).collect();
    let names = callable.iter().map(|function| function.name.as_str()).collect::<Vec<_>>().join(", ");
    let chosen = match (name, &callable[..]) {
        (_, []) => Err("has no public function".into()),
        (None, [only]) => Ok(only),
        (None, _) => Err(format!("has several public functions; name one of {names} with --function")),
        (Some(name), _) => {
            let found = callable.iter().find(|function| name == function.name.as_str());
            found.ok_or_else(|| format!("has no function {name:?}; expected one of {names}"))
        }
    };
    chosen.map(|&function| function.clone()).map_err(|cause| Error::file(model, cause))
}

/// An `--input` flag for each argument, the same on every run. The values go into files in `scratch`.
pub fn seeded(model: &Path, function: &Function, scratch: &Path) -> Result<Vec<Value>> {
    let make = |(index, ty): (usize, &String)| {
        let origin = format!("the seeded value of argument {index}");
        let shape = match ty.strip_prefix("tensor<").and_then(|ty| ty.strip_suffix('>')) {
            Some(shape) => shape.replace('?', "1"),
            // The compiler keeps no type for a buffer that is never read, so any will do.
            None if ty == "!hal.buffer_view" => "1xi8".into(),
            None => return Ok(Value { flag: "--input=1".into(), origin }),
        };
        let cannot = || format!("argument {index} is a {ty}, of which no value can be made up; pass --input");
        let spec = TensorType::parse_signless(&shape).ok_or_else(|| Error::file(model, cannot()))?;
        // A wide integer may be an index, which must stay in bounds.
        let is_index = spec.element.bytes() > 2 && !spec.element.is_float();
        let input = Input { name: index.to_string(), spec, range: is_index.then_some([0.0; 3]) };
        let tensor = seeded::cases(&[input], index as u64, 1, model)?.remove(0).remove(0);
        Ok(Value {
            flag: joined("--input=", tensor.save(&scratch.join(format!("seeded{index}.bin")))?),
            origin,
        })
    };
    function.inputs.iter().enumerate().map(make).collect()
}
