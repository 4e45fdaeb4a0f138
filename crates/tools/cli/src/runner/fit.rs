//! Makes the `--input` values what the function takes, once its inputs are known.

use std::path::Path;

use super::values::Value;
use crate::data::{Datum, Fitting, Port, array};
use crate::error::{Error, Result};
use crate::formats::npz;
use crate::process::print_err;
use crate::tensor::{Dtype, Tensor};

/// The array that `eval` takes from an archive.
pub const INPUTS: &str = "inputs";

/// A port is `None` if the module does not record its type. New tensors go into `scratch`.
pub fn fit(
    values: &[Value],
    ports: &[Option<Port>],
    fitting: &Fitting,
    scratch: &Path,
) -> Result<Vec<Value>> {
    let (mut all, mut uses_flags) = (Vec::new(), false);
    for value in values {
        let arrays = match value.datum() {
            Some(Datum::Archive(arrays)) => {
                chosen(arrays, ports, values.len()).map_err(|it| value.error(it))?
            }
            _ => vec![None],
        };
        for array in arrays {
            let port = ports.get(all.len()).and_then(Option::as_ref);
            let mut own = array.cloned().map(Datum::Array);
            if let Some((ty, port)) = value.ty.as_ref().zip(port).filter(|_| value.is_file()) {
                let shape: Vec<_> = ty.shape.iter().flatten().copied().collect();
                let is_misshapen = array::reshaped(&shape, &port.ty).is_some_and(|it| it != shape);
                if is_misshapen || array::needs_converting(ty.element, port, fitting) {
                    own = Some(Datum::Array(value.tensor()?));
                }
            }
            let tensor = match (own.as_ref().or(value.datum()), port) {
                (None, _) => {
                    all.push(value.clone());
                    continue;
                }
                (Some(Datum::Array(tensor)), None) => tensor.clone(),
                (Some(_), None) => {
                    return Err(value.error(format!("the model records no type for an input {}", all.len())));
                }
                (Some(datum), Some(port)) => {
                    uses_flags |= !matches!(datum, Datum::Array(it) if it.element != Dtype::Unsigned(8));
                    let fitted = datum.fit(port, fitting).map_err(|cause| value.error(cause))?;
                    if let Some(warning) = port.clipping(fitted.clipped, fitted.tensor.elements().len()) {
                        print_err(format!("coralnpu: warning: {}\n", value.error(warning)));
                    }
                    fitted.tensor
                }
            };
            all.push(value.with_tensor(&tensor, &scratch.join(format!("fitted{}.bin", all.len())))?);
        }
    }
    if !uses_flags && *fitting != Fitting::default() {
        return Err(Error::Usage(
            "--resize, --range and their like need an --input that is a picture or a sound".into(),
        ));
    }
    Ok(all)
}

/// An archive that is the only flag gives every input: by name, or in order if its arrays have no names.
fn chosen<'a>(
    arrays: &'a [(String, Tensor)],
    ports: &[Option<Port>],
    flags: usize,
) -> std::result::Result<Vec<Option<&'a Tensor>>, String> {
    let named = |name: &str| arrays.iter().find(|(own, _)| own == name).map(|(_, tensor)| tensor);
    if let [(_, only)] = arrays {
        return Ok(vec![Some(only)]);
    }
    if flags > 1 {
        return Err(format!("holds several arrays, so it must be the only --input: {}", npz::names(arrays)));
    }
    let count = if ports.is_empty() { arrays.len() } else { ports.len() };
    let find = |index: usize| {
        let port = ports.get(index).and_then(Option::as_ref);
        let own = port.and_then(|port| named(&port.name).or_else(|| named(port.key.as_ref()?)));
        let by_place = named(&format!("arr_{index}")).filter(|_| arrays.len() == count);
        own.or(by_place).or(named(INPUTS).filter(|_| count == 1)).map(Some).ok_or_else(|| {
            let name = port.map_or(format!("arr_{index}"), |port| port.name.clone());
            format!("has no array called {name:?}; it has {}", npz::names(arrays))
        })
    };
    (0..count).map(find).collect()
}
