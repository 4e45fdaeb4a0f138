//! Makes up the arguments of the function to run.

use std::path::Path;

use coralnpu_report::Function;

use crate::arguments::joined;
use crate::error::{Error, Result};
use crate::runner::values::Value;
use crate::seeded::{self, Input};
use crate::tensor::TensorType;

/// An `--input` flag for each argument, the same on every run. The values go into files in `scratch`.
pub fn arguments(model: &Path, function: &Function, scratch: &Path) -> Result<Vec<Value>> {
    let make = |(index, ty): (usize, &String)| {
        let origin = format!("the seeded value of argument {index}");
        let shape = match ty.strip_prefix("tensor<").and_then(|ty| ty.strip_suffix('>')) {
            Some(shape) => shape.replace('?', "1"),
            // The compiler keeps no type for a buffer that is never read, so any will do.
            None if ty == "!hal.buffer_view" => "1xi8".into(),
            None => return Ok(Value::made_up("--input=1".into(), origin)),
        };
        let cannot = || format!("argument {index} is a {ty}, of which no value can be made up; pass --input");
        let spec = TensorType::parse_signless(&shape).ok_or_else(|| Error::file(model, cannot()))?;
        // A wide integer may be an index, which must stay in bounds.
        let is_index = spec.element.bytes() > 2 && spec.element.range().is_some();
        let input = Input { name: index.to_string(), spec, range: is_index.then_some([0.0; 3]) };
        let tensor = seeded::cases(&[input], index as u64, 1, model)?.remove(0).remove(0);
        let value = tensor.save(&scratch.join(format!("seeded{index}.bin")))?;
        Ok(Value::made_up(joined("--input=", value), origin))
    };
    function.inputs.iter().enumerate().map(make).collect()
}
