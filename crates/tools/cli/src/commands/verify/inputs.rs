//! The inputs of a verification: the user's, and the files that hold each case.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::arguments::{joined, unknown_value};
use crate::error::{Error, Result};
use crate::files::read_file;
use crate::formats::npy;
use crate::seeded::{Input, MAX_BYTES};
use crate::tensor::{Element, Tensor, TensorType};

/// One case, as the values that the host's `--input` takes: `2x3xf32=@file`.
pub struct Sample(pub Vec<OsString>);

/// The first array of a NumPy file.
pub fn read_array(path: &Path) -> Result<Tensor> {
    let array = npy::read(&read_file(path)?).map_err(|cause| Error::file(path, cause))?.swap_remove(0);
    let tensor = TensorType::parse_signless(&array.host_type).and_then(|spec| spec.tensor(array.data));
    tensor.ok_or_else(|| Error::file(path, format!("holds {}, which verify cannot compare", array.host_type)))
}

/// The cases that the `--input` flags hold.
pub fn given(inputs: &[Input], values: &[OsString], model: &Path) -> Result<Vec<Vec<Tensor>>> {
    if values.len() != inputs.len() {
        let cause = format!(
            "needs one --input for each of its inputs: expected {}, and got {}",
            inputs.len(),
            values.len()
        );
        return Err(Error::file(model, cause));
    }
    let cases_of = |(input, value): (&Input, &OsString)| {
        let mut tensor = read_value(value)?;
        let (found, spec) = (tensor.type_name(), &input.spec);
        let same_bits = tensor.element.bytes() == spec.element.bytes()
            && !tensor.element.is_float()
            && !spec.element.is_float();
        // MLIR's integers have no sign, but a model's do.
        let fits = tensor.element == spec.element
            || same_bits && input.range.is_none() && spec.element != Element::Unsigned(8);
        tensor.element = spec.element;
        match tensor.shape.split_first() {
            _ if fits && spec.admits(&tensor.shape) => Ok(vec![tensor]),
            Some((&count, shape)) if fits && spec.admits(shape) && !tensor.bytes.is_empty() => {
                let case = |bytes: &[u8]| Tensor {
                    element: spec.element,
                    shape: shape.to_vec(),
                    bytes: bytes.to_vec(),
                };
                Ok(tensor.bytes.chunks(tensor.bytes.len() / count).map(case).collect())
            }
            _ => Err(Error::file(
                model,
                format!("--input={} is {found}, and input {:?} is {}", value.display(), input.name, spec),
            )),
        }
    };
    let columns: Vec<Vec<Tensor>> = inputs.iter().zip(values).map(cases_of).collect::<Result<_>>()?;
    let count = columns.iter().map(Vec::len).max().unwrap_or(1);
    if columns.iter().any(|column| ![1, count].contains(&column.len())) {
        return Err(Error::file(model, "the --input arrays hold different numbers of cases"));
    }
    Ok((0..count)
        .map(|case| columns.iter().map(|column| column[case % column.len()].clone()).collect())
        .collect())
}

/// `@x.npy`, `2x2xf32=@x.bin`, `2x2xf32=1 2 3 4` or `2x2xf32=1`.
fn read_value(value: &OsStr) -> Result<Tensor> {
    let path = |bytes| Path::new(OsStr::from_bytes(bytes));
    let unknown = || unknown_value("--input", value, "@x.npy, TYPE=@x.bin or TYPE=NUMBERS");
    if let Some(file) = value.as_bytes().strip_prefix(b"@") {
        return read_array(path(file));
    }
    let mut parts = value.as_bytes().splitn(2, |&byte| byte == b'=');
    let spec = parts
        .next()
        .and_then(|ty| TensorType::parse_signless(str::from_utf8(ty).ok()?))
        .ok_or_else(unknown)?;
    let size = spec.bytes().filter(|&bytes| bytes <= MAX_BYTES).ok_or_else(unknown)?;
    match parts.next().unwrap_or(b"0") {
        [b'@', file @ ..] => spec
            .tensor(read_file(path(file))?)
            .ok_or_else(|| Error::file(path(file), format!("does not have {size} bytes"))),
        numbers => {
            let text = String::from_utf8_lossy(numbers);
            let words =
                text.split(|c: char| c.is_whitespace() || ",[]".contains(c)).filter(|word| !word.is_empty());
            let numbers: Vec<f64> =
                words.map(str::parse).collect::<std::result::Result<_, _>>().map_err(|_| unknown())?;
            let bytes: Vec<_> = numbers.iter().flat_map(|&number| spec.element.encode(number)).collect();
            spec.tensor(if numbers.len() == 1 { bytes.repeat(size / bytes.len()) } else { bytes })
                .ok_or_else(unknown)
        }
    }
}

impl Sample {
    pub fn save(tensors: &[Tensor], number: usize, folder: &Path) -> Result<Self> {
        let save = |(index, tensor): (usize, &Tensor)| {
            tensor.save(&folder.join(format!("case{number}-input{index}.bin")))
        };
        tensors.iter().enumerate().map(save).collect::<Result<_>>().map(Self)
    }

    pub fn flags(&self) -> impl Iterator<Item = OsString> {
        self.0.iter().map(|value| joined("--input=", value))
    }
}
