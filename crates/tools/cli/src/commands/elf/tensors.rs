//! The inputs and results of an executable's calls. Those of a user's own program have a size and no type.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use coralnpu_firmware::standalone::Buffer;

use crate::error::{AtPath, Error, Result};
use crate::formats::npy;
use crate::process::print_out;
use crate::runner::values::Value;
use crate::tensor::{Element, Tensor, TensorType};

/// As in `iree-run-module`.
const MAX_SHOWN_ELEMENTS: usize = 1024;

pub struct Inputs {
    /// A row for each call, or one for all.
    stacks: Vec<Tensor>,
    pub calls: usize,
    /// Whether any has an axis for the calls.
    pub is_stack: bool,
}

pub struct Results {
    types: Vec<TensorType>,
    /// `--output` flags, whose files are staged.
    destinations: Vec<OsString>,
    /// Of each result in all calls so far.
    pub bytes: Vec<Vec<u8>>,
}

fn declared(file: &Path, buffer: &Buffer) -> Result<Option<TensorType>> {
    let Some(port) = &buffer.port else { return Ok(None) };
    let shape = port.shape.iter().copied().map(Some).collect();
    let ty = Element::of_numpy(&port.dtype).map(|element| TensorType { element, shape });
    let ty = ty.filter(|ty| ty.bytes() == Some(buffer.region.size as usize));
    ty.map(Some)
        .ok_or_else(|| Error::file(file, format!("gives {} a type that cannot be used", buffer.symbol)))
}

impl Inputs {
    pub fn new(file: &Path, buffers: &[Buffer], values: &[Value]) -> Result<Self> {
        if buffers.len() != values.len() {
            let (inputs, flags) = (buffers.len(), values.len());
            let cause = format!("has {inputs} inference_input symbols, and there are {flags} --input flags");
            return Err(Error::file(file, cause));
        }
        let (mut stacks, mut is_stack) = (Vec::new(), false);
        for (buffer, value) in buffers.iter().zip(values) {
            let (mut tensor, ty, bytes) =
                (value.tensor()?, declared(file, buffer)?, buffer.region.size as usize);
            let fits = |shape: &[usize], size: usize| {
                size == bytes && ty.as_ref().is_none_or(|ty| ty.element == tensor.element && ty.admits(shape))
            };
            match tensor.shape.split_first() {
                _ if fits(&tensor.shape, tensor.bytes.len()) => tensor.shape.insert(0, 1),
                Some((1.., row)) if fits(row, tensor.row_bytes()) => is_stack = true,
                _ => {
                    let wanted = ty.map_or(format!("{bytes} bytes"), |ty| ty.to_string());
                    return Err(value.error(format!(
                        "is {}, and {} takes {wanted}",
                        tensor.type_name(),
                        buffer.symbol
                    )));
                }
            }
            stacks.push(tensor);
        }
        let counts: Vec<_> = stacks.iter().map(|stack| stack.shape[0]).collect();
        let calls = counts.iter().copied().max().unwrap_or(1);
        if counts.iter().any(|count| ![1, calls].contains(count)) {
            return Err(Error::file(
                file,
                format!("the --input arrays hold different numbers of calls: {counts:?}"),
            ));
        }
        Ok(Self { stacks, calls, is_stack })
    }

    pub fn of_call(&self, call: usize) -> impl Iterator<Item = &[u8]> {
        self.stacks.iter().map(move |it| &it.bytes[call % it.shape[0] * it.row_bytes()..][..it.row_bytes()])
    }
}

impl Results {
    pub fn new(file: &Path, buffers: &[Buffer], destinations: Vec<OsString>) -> Result<Self> {
        if !destinations.is_empty() && destinations.len() != buffers.len() {
            let cause =
                format!("has {} results, and there are {} --output flags", buffers.len(), destinations.len());
            return Err(Error::file(file, cause));
        }
        let ty = |buffer: &Buffer| {
            let bytes =
                TensorType { element: Element::Integer(8), shape: vec![Some(buffer.region.size as usize)] };
            Ok(declared(file, buffer)?.unwrap_or(bytes))
        };
        let types = buffers.iter().map(ty).collect::<Result<_>>()?;
        Ok(Self { types, destinations, bytes: vec![Vec::new(); buffers.len()] })
    }

    /// `calls` is the length of the axis that stacks them, if there is one.
    pub fn write(self, calls: Option<usize>) -> Result<()> {
        for (index, (mut ty, bytes)) in self.types.into_iter().zip(self.bytes).enumerate() {
            ty.shape.splice(..0, calls.map(Some));
            let tensor = ty.tensor(bytes).expect("each call gave its bytes");
            let flag =
                self.destinations.get(index).map_or(&b"-"[..], |it| &it.as_bytes()["--output=".len()..]);
            match flag {
                [] => {}
                [b'-'] => print_out(format!("result[{index}]: {ty}={}\n", shown(&tensor.into_reals())))?,
                [mode, path @ ..] => {
                    let path = Path::new(OsStr::from_bytes(path));
                    let bytes = match path.extension() {
                        Some(it) if it == "npy" => {
                            npy::write(&npy::Array { host_type: ty.to_string(), data: tensor.bytes })
                        }
                        _ => tensor.bytes,
                    };
                    let file = if *mode == b'+' {
                        File::options().create(true).append(true).open(path)
                    } else {
                        File::create(path)
                    };
                    file.and_then(|mut file| file.write_all(&bytes)).at(path)?;
                }
            }
        }
        Ok(())
    }
}

/// As in `[1 2][3 4]`.
fn shown(tensor: &Tensor) -> String {
    match tensor.shape.len() {
        _ if tensor.elements().len() > MAX_SHOWN_ELEMENTS => {
            "... (too many to show; use --output=@y.npy)".into()
        }
        0 | 1 => tensor.elements().map(|it| tensor.element.show(it)).collect::<Vec<_>>().join(" "),
        _ => tensor.rows().map(|row| format!("[{}]", shown(&row))).collect(),
    }
}
