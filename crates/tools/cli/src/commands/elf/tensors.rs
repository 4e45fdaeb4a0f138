//! The inputs and results of an executable's calls. Those of a user's own program have a size and no type.

use std::path::Path;

use coralnpu_firmware::standalone::Buffer;

use crate::data::Port;
use crate::dtype;
use crate::error::{Error, Result};
use crate::runner::values::Value;
use crate::tensor::{Dtype, Tensor, TensorType};

pub struct Inputs {
    /// A row for each call, or one for all.
    stacks: Vec<Tensor>,
    pub calls: usize,
    /// Whether any has an axis for the calls.
    pub is_stack: bool,
}

pub struct Results {
    ports: Vec<Port>,
    /// Of each result in all calls so far.
    pub bytes: Vec<Vec<u8>>,
}

fn declared(file: &Path, buffer: &Buffer) -> Result<Option<TensorType>> {
    let Some(port) = &buffer.port else { return Ok(None) };
    let shape = port.shape.iter().copied().map(Some).collect();
    let ty = dtype::of_numpy(&port.dtype).map(|element| TensorType { element, shape });
    let ty = ty.filter(|ty| ty.bytes() == Some(buffer.region.size as usize));
    ty.map(Some)
        .ok_or_else(|| Error::file(file, format!("gives {} a type that cannot be used", buffer.symbol)))
}

pub fn port(file: &Path, buffer: &Buffer) -> Result<Option<Port>> {
    Ok(declared(file, buffer)?.zip(buffer.port.as_ref()).map(|(ty, port)| Port {
        quantisation: port.quantisation.map(|it| (it.scale, it.zero_point as f64)),
        is_declared: true,
        ..Port::plain(port.name.clone(), ty)
    }))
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
    pub fn new(file: &Path, buffers: &[Buffer]) -> Result<Self> {
        let port = |buffer: &Buffer| {
            let bytes =
                TensorType { element: Dtype::Integer(8), shape: vec![Some(buffer.region.size as usize)] };
            Ok(port(file, buffer)?.unwrap_or_else(|| Port::plain(buffer.symbol.clone(), bytes)))
        };
        Ok(Self {
            ports: buffers.iter().map(port).collect::<Result<_>>()?,
            bytes: vec![Vec::new(); buffers.len()],
        })
    }

    /// `calls` is the length of the axis that stacks them, if there is one.
    pub fn into_tensors(self, calls: Option<usize>) -> Vec<(Port, Tensor)> {
        let result = |(port, bytes): (Port, Vec<u8>)| {
            let mut ty = port.ty.clone();
            ty.shape.splice(..0, calls.map(Some));
            (port, ty.tensor(bytes).expect("each call gave its bytes"))
        };
        self.ports.into_iter().zip(self.bytes).map(result).collect()
    }
}
