//! The user's inputs to a verification, as its cases.

use crate::error::{Error, Result};
use crate::runner::function::Function;
use crate::runner::values::Value;
use crate::seeded::Input;
use crate::tensor::{Dtype, Tensor};

/// The inputs of one case, or of one of successive calls.
pub type Sample = Vec<Tensor>;

/// The cases that the `--input` flags hold.
pub fn given(inputs: &[Input], values: &[Value], function: &Function) -> Result<Vec<Vec<Tensor>>> {
    let model = &function.file;
    if values.len() != inputs.len() {
        let cause = format!(
            "needs one --input for each of its inputs: expected {}, and got {}",
            inputs.len(),
            values.len()
        );
        return Err(Error::file(model, cause));
    }
    let cases_of = |(index, (input, value)): (usize, (&Input, &Value))| {
        let mut tensor = value.tensor()?;
        let (found, spec) = (tensor.type_name(), &input.spec);
        let same_bits = matches!(
            (tensor.element, spec.element),
            (Dtype::Unsigned(given), Dtype::Integer(wanted)) if given == wanted
        );
        // MLIR's integers have no sign, but a model's do.
        let fits = tensor.element == spec.element
            || same_bits && function.parameters.get(index).is_none_or(|it| it.is_unsigned.is_none());
        tensor.element = spec.element;
        match tensor.shape.split_first() {
            _ if fits && spec.admits(&tensor.shape) => Ok(vec![tensor]),
            Some((1.., shape)) if fits && spec.admits(shape) => Ok(tensor.rows().collect()),
            _ => Err(Error::file(
                model,
                format!("{} is {found}, and input {:?} is {spec}", value.origin, input.name),
            )),
        }
    };
    let columns: Vec<Vec<Tensor>> =
        inputs.iter().zip(values).enumerate().map(cases_of).collect::<Result<_>>()?;
    let count = columns.iter().map(Vec::len).max().unwrap_or(1);
    if columns.iter().any(|column| ![1, count].contains(&column.len())) {
        return Err(Error::file(model, "the --input arrays hold different numbers of cases"));
    }
    Ok((0..count)
        .map(|case| columns.iter().map(|column| column[case % column.len()].clone()).collect())
        .collect())
}
