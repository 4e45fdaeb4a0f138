//! Verifies a file, and turns it into plain data.

use std::cell::Cell;

use coralnpu_layers::MAX_RANK;
use flatbuffers::{InvalidFlatbuffer, Vector, VerifierOptions};

use super::{
    Code, Element, Metadata, Model, Operator, Options, Quantization, Signature, Sparsity, Subgraph, Tensor,
    metadata, schema,
};

const MAGIC: &str = "TFL3";
const CUSTOM_CODE: i32 = 32;

const MAX_BYTES: usize = 1 << 30;

/// Each becomes a function, though all may name one subgraph.
const MAX_SIGNATURES: usize = 64;

/// Tables may share their parts, so a small file could otherwise unfold into gigabytes.
const MAX_UNFOLDING: usize = 16;

/// The names and scales that operators share may always take this much.
const LEAST_SHARED_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("is damaged, or is not a TFLite model")]
    Foreign,
    #[error("is damaged or cut short: {0}")]
    Damaged(String),
    #[error("is larger than the limit of {} GiB for a TFLite model", MAX_BYTES >> 30)]
    TooLarge,
}

type Result<T> = std::result::Result<T, String>;

pub fn has_magic(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(MAGIC.as_bytes())
}

impl<'a> Model<'a> {
    pub fn read(file: &'a [u8]) -> std::result::Result<Self, Error> {
        if !has_magic(file) {
            return Err(Error::Foreign);
        }
        if file.len() > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        let max_apparent_size = file.len().saturating_mul(MAX_UNFOLDING).max(1 << 20);
        let limits = VerifierOptions { max_apparent_size, max_tables: file.len(), ..Default::default() };
        let root = flatbuffers::root_with_opts::<schema::Model>(&limits, file)
            .map_err(|fault| Error::Damaged(describe(&fault)))?;
        let shared_bytes_left = Cell::new(max_apparent_size.max(LEAST_SHARED_BYTES));
        Reader { file, root, shared_bytes_left }.model().map_err(Error::Damaged)
    }
}

fn describe(fault: &InvalidFlatbuffer) -> String {
    match fault {
        InvalidFlatbuffer::RangeOutOfBounds { range, .. } => {
            format!("it refers to byte {}, past its end", range.end.saturating_sub(1))
        }
        InvalidFlatbuffer::Unaligned { position, .. }
        | InvalidFlatbuffer::SignedOffsetOutOfBounds { position, .. } => {
            format!("there is no valid field at byte {position}")
        }
        InvalidFlatbuffer::InconsistentUnion { .. } => {
            "an operator's options lack their type or their table".into()
        }
        _ => "its tables refer to each other too often".into(),
    }
}

struct Reader<'a> {
    file: &'a [u8],
    root: schema::Model<'a>,
    /// Operators share names and tensors by index, which the verifier does not see, and each may get a copy.
    shared_bytes_left: Cell<usize>,
}

impl<'a> Reader<'a> {
    fn model(&self) -> Result<Model<'a>> {
        let subgraph = |(index, subgraph)| match index {
            0 => self.subgraph(subgraph),
            _ => self.subgraph(subgraph).map_err(|cause| format!("subgraph {index}: {cause}")),
        };
        let subgraphs: Vec<_> =
            self.root.subgraphs().into_iter().flatten().enumerate().map(subgraph).collect::<Result<_>>()?;
        if subgraphs.is_empty() {
            return Err("it has no subgraph".into());
        }
        let signatures =
            self.root.signatures().into_iter().flatten().map(|it| signature(it, subgraphs.len()));
        let signatures: Vec<_> = signatures.collect::<Result<_>>()?;
        if signatures.len() > MAX_SIGNATURES {
            return Err(format!("it has more than the limit of {MAX_SIGNATURES} signatures"));
        }
        let mut attachments = self.root.attachments().into_iter().flatten();
        let about = attachments.find(|it| it.name().is_some_and(|name| name.bytes() == metadata::NAME));
        let metadata =
            about.and_then(|it| Metadata::read(self.buffer(it.buffer() as usize).ok()?, self.file));
        Ok(Model {
            subgraphs,
            signatures,
            metadata: metadata.unwrap_or_default(),
            file_bytes: self.file.len(),
        })
    }

    fn subgraph(&self, subgraph: schema::Subgraph<'a>) -> Result<Subgraph<'a>> {
        let tensor = |(index, it)| self.tensor(it).map_err(|cause| format!("tensor {index} {cause}"));
        let tensors: Vec<_> =
            subgraph.tensors().into_iter().flatten().enumerate().map(tensor).collect::<Result<_>>()?;
        let count = tensors.len();
        let operator =
            |(index, it)| self.operator(it, &tensors).map_err(|cause| format!("operator {index} {cause}"));
        Ok(Subgraph {
            inputs: indices(subgraph.inputs(), count).map_err(|cause| format!("an input {cause}"))?,
            outputs: indices(subgraph.outputs(), count).map_err(|cause| format!("an output {cause}"))?,
            operators: subgraph
                .operators()
                .into_iter()
                .flatten()
                .enumerate()
                .map(operator)
                .collect::<Result<_>>()?,
            tensors,
        })
    }

    fn tensor(&self, tensor: schema::Tensor<'a>) -> Result<Tensor<'a>> {
        let size = |size: i32| usize::try_from(size).map_err(|_| format!("has a dimension of size {size}"));
        let shape: Vec<_> = tensor.shape().into_iter().flatten().map(size).collect::<Result<_>>()?;
        if shape.len() > MAX_RANK {
            return Err(format!("has more than the limit of {MAX_RANK} dimensions"));
        }
        let signature = tensor.signature().into_iter().flatten().take(shape.len());
        let parameters = tensor.quantization();
        let read = Tensor {
            name: text(tensor.name()),
            element: Element(tensor.element()),
            dynamic: signature.enumerate().filter(|&(_, size)| size < 0).map(|(axis, _)| axis).collect(),
            quantization: parameters.map(|it| quantization(it, &shape)).transpose()?.flatten(),
            shape,
            data: self.buffer(tensor.buffer() as usize)?.into(),
            is_variable: tensor.is_variable(),
            sparsity: tensor.sparsity().map(Sparsity::read),
            has_other_quantization: parameters.is_some_and(|it| it.details().is_some()),
            is_external: tensor.external_buffer() != 0,
        };
        let needed = read.elements().saturating_mul(read.element.bits().unwrap_or(0)).div_ceil(8);
        if read.is_constant() && read.sparsity.is_none() && read.data.len() < needed {
            return Err(format!("has {} bytes of data, and its shape needs {needed}", read.data.len()));
        }
        Ok(read)
    }

    fn buffer(&self, index: usize) -> Result<&'a [u8]> {
        let Some(buffer) = self.root.buffers().filter(|all| index < all.len()).map(|all| all.get(index))
        else {
            // Buffer 0 is the empty one.
            return if index == 0 { Ok(&[]) } else { Err(format!("names buffer {index}, which is absent")) };
        };
        let [offset, size] =
            [buffer.offset(), buffer.size()].map(|it| it.map_or(0, |it| it.value() as usize));
        if offset <= 1 {
            return Ok(buffer.data().map_or(&[], |data| data.bytes()));
        }
        let data = self.file.get(offset..).and_then(|rest| rest.get(..size));
        data.ok_or_else(|| "has its data past the end of the file".into())
    }

    fn operator(&self, operator: schema::Operator<'a>, tensors: &[Tensor]) -> Result<Operator> {
        let index = operator.code() as usize;
        let codes = self.root.codes().filter(|codes| index < codes.len());
        let entry = codes.ok_or_else(|| format!("names operator code {index}, which is absent"))?.get(index);
        let code = match entry.builtin().max(entry.short_builtin().into()) {
            CUSTOM_CODE => Code::Custom(text(entry.custom())),
            code => Code::Builtin(code.try_into().map_err(|_| format!("has the code {code}"))?),
        };
        let outputs = indices(operator.outputs(), tensors.len())?;
        let input = |index| (index != -1).then(|| tensor_index(index, tensors.len())).transpose();
        let inputs: Vec<_> = operator.inputs().into_iter().flatten().map(input).collect::<Result<_>>()?;
        let ends = inputs.first().into_iter().flatten().chain(outputs.first());
        let shared = ends.map(|&it| description_bytes(&tensors[it])).sum::<usize>();
        let left =
            self.shared_bytes_left.get().checked_sub(shared + entry.custom().map_or(0, |name| name.len()));
        self.shared_bytes_left.set(left.ok_or("shares a long name or list of scales with too many others")?);
        Ok(Operator {
            code,
            inputs,
            outputs,
            options: Options::read(&operator),
            custom_options: operator.custom_options().map_or(Vec::new(), |bytes| bytes.bytes().to_vec()),
        })
    }
}

/// What a copy of a tensor takes without its data.
fn description_bytes(tensor: &Tensor) -> usize {
    let scales = tensor.quantization.as_ref().map_or(0, |it| it.scales.len());
    tensor.name.len() + scales * (size_of::<f32>() + size_of::<i64>())
}

fn quantization(parameters: schema::Quantization, shape: &[usize]) -> Result<Option<Quantization>> {
    let scales: Vec<_> = parameters.scale().into_iter().flatten().collect();
    let mut zero_points: Vec<_> =
        parameters.zero_point().into_iter().flatten().map(|it| it.value()).collect();
    zero_points.resize(scales.len(), zero_points.first().copied().unwrap_or(0));
    // Published files give a bias the axis of its weights.
    let axis = if scales.len() > 1 && shape.len() > 1 { parameters.axis() as usize } else { 0 };
    if scales.len() > 1 && shape.get(axis) != Some(&scales.len()) {
        return Err(format!("has {} scales for dimension {axis} of the shape {shape:?}", scales.len()));
    }
    Ok((!scales.is_empty()).then_some(Quantization { scales, zero_points, axis }))
}

fn tensor_index(index: i32, tensors: usize) -> Result<usize> {
    let valid = usize::try_from(index).ok().filter(|&index| index < tensors);
    valid.ok_or_else(|| format!("names tensor {index}, and there are {tensors}"))
}

fn indices(list: Option<Vector<i32>>, tensors: usize) -> Result<Vec<usize>> {
    list.into_iter().flatten().map(|index| tensor_index(index, tensors)).collect()
}

fn signature(signature: schema::Signature, subgraphs: usize) -> Result<Signature> {
    let (key, subgraph) = (text(signature.key()), signature.subgraph() as usize);
    if subgraph >= subgraphs {
        return Err(format!("the signature {key:?} names subgraph {subgraph}, and there are {subgraphs}"));
    }
    let [inputs, outputs] = [signature.inputs(), signature.outputs()]
        .map(|ports| ports.into_iter().flatten().map(|it| (text(it.key()), it.tensor() as usize)).collect());
    Ok(Signature { key, subgraph, inputs, outputs })
}

pub(super) fn text(bytes: Option<Vector<u8>>) -> String {
    String::from_utf8_lossy(bytes.map_or(&[], |bytes| bytes.bytes())).into_owned()
}
