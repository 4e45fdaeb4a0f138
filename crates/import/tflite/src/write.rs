//! Writes a model as new tables in front of the file that it was read from.
//!
//! They refer into that file for its weights and options, so options that we do not read are kept too.
//! Metadata and calibration ranges, which no import needs, are left out.

use std::collections::HashMap;

use flatbuffers::{FlatBufferBuilder, Push, Vector, WIPOffset};

use crate::model::Stored;
use crate::options::activation_entry;
use crate::read::{CUSTOM_CODE, MAGIC};
use crate::{Code, Model, Operator, Subgraph, Tensor, schema};

const SCHEMA_VERSION: u32 = 3;

/// What TFLite's own writer gives to data.
const ALIGNMENT: usize = 16;

/// The builder cannot grow past this.
const MAX_BYTES: usize = 1 << 30;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("is larger than the limit of {} GiB for a TFLite model", MAX_BYTES >> 30)]
pub struct TooLarge;

type List<'a, T> = Option<WIPOffset<Vector<'a, T>>>;

struct Writer<'a> {
    builder: FlatBufferBuilder<'a>,
    file: &'a [u8],
    /// From the start of `file` to the end of the output, which is how the builder counts.
    file_offset: usize,
    buffers: Vec<WIPOffset<schema::Buffer<'a>>>,
    codes: Vec<(&'a Code, i32)>,
    code_indices: HashMap<(&'a Code, i32), usize>,
}

impl Model<'_> {
    pub fn write(&self) -> Result<Vec<u8>, TooLarge> {
        let tensors = self.subgraphs.iter().flat_map(|subgraph| &subgraph.tensors);
        let added = tensors.filter(|it| vector_in(self.file, &it.data).is_none()).map(|it| it.data.len());
        let bytes = added.fold(self.file.len(), usize::saturating_add);
        if bytes > MAX_BYTES {
            return Err(TooLarge);
        }
        let builder = FlatBufferBuilder::with_capacity(bytes);
        let mut writer = Writer {
            builder,
            file: self.file,
            file_offset: 0,
            buffers: vec![],
            codes: vec![],
            code_indices: HashMap::new(),
        };
        writer.file_offset = writer.aligned(self.file).value() as usize - size_of::<u32>();
        writer.buffers.push(schema::Buffer::create(&mut writer.builder, &Default::default()));

        let subgraphs: Vec<_> = self.subgraphs.iter().map(|subgraph| writer.subgraph(subgraph)).collect();
        let codes: Vec<_> = writer.codes.clone().into_iter().map(|entry| writer.code(entry)).collect();
        let signatures: Vec<_> = self.signatures.iter().map(|&table| writer.stored(table)).collect();
        let Writer { mut builder, buffers, .. } = writer;
        let fields = schema::ModelArgs {
            version: SCHEMA_VERSION,
            codes: Some(builder.create_vector(&codes)),
            subgraphs: Some(builder.create_vector(&subgraphs)),
            buffers: Some(builder.create_vector(&buffers)),
            signatures: Some(builder.create_vector(&signatures)),
        };
        let root = schema::Model::create(&mut builder, &fields);
        // The front is padded so that what is aligned from the end is aligned from the start too.
        while !(builder.unfinished_data().len() + 2 * size_of::<u32>()).is_multiple_of(ALIGNMENT) {
            builder.push(0u8);
        }
        builder.finish(root, Some(MAGIC));
        Ok(builder.finished_data().to_vec())
    }
}

/// Where `file` has `data` as a vector, behind its length.
fn vector_in(file: &[u8], data: &[u8]) -> Option<usize> {
    let start = data.as_ptr().addr().checked_sub(file.as_ptr().addr())?.checked_sub(size_of::<u32>())?;
    let length = u32::from_le_bytes(*file.get(start..)?.first_chunk()?);
    (length as usize == data.len() && start.is_multiple_of(size_of::<u32>())).then_some(start)
}

impl<'a> Writer<'a> {
    fn stored<T>(&self, Stored(position): Stored) -> WIPOffset<T> {
        WIPOffset::new((self.file_offset - position) as u32)
    }

    /// A copy of a small table of scalars, in which the field at `entry` of the vtable has its default.
    fn without_field<T>(&mut self, Stored(position): Stored, entry: usize) -> Option<WIPOffset<T>> {
        const MOST_BYTES: usize = 64;
        let distance = i32::from_le_bytes(*self.file.get(position..)?.first_chunk()?);
        let vtable = self.file.get(position.checked_add_signed(-(distance as isize))?..)?;
        let size = |at: usize| Some(usize::from(u16::from_le_bytes(*vtable.get(at..)?.first_chunk()?)));
        let (entries, fields) = (size(0)?, size(2).filter(|&it| it <= MOST_BYTES)?);
        let mut copy = vtable.get(..entries).filter(|it| it.len() <= MOST_BYTES)?.to_vec();
        copy.get_mut(entry..entry + 2)?.fill(0);
        copy.resize(entries.next_multiple_of(size_of::<i32>()), 0);
        let start = copy.len();
        copy.extend((start as i32).to_le_bytes());
        copy.extend(self.file.get(position + size_of::<i32>()..position + fields)?);
        Some(WIPOffset::new(self.aligned(&copy).value() - (size_of::<u32>() + start) as u32))
    }

    fn aligned(&mut self, data: &[u8]) -> WIPOffset<Vector<'a, u8>> {
        while !(self.builder.unfinished_data().len() + data.len()).is_multiple_of(ALIGNMENT) {
            self.builder.push(0u8);
        }
        self.builder.create_vector(data)
    }

    fn list<T: Push<Output = T> + 'a>(&mut self, items: impl IntoIterator<Item = T>) -> List<'a, T> {
        Some(self.builder.create_vector(&items.into_iter().collect::<Vec<_>>()))
    }

    fn numbers(&mut self, numbers: &[usize]) -> List<'a, i32> {
        self.list(numbers.iter().map(|&number| number as i32))
    }

    /// Other readers take it for a string, and want its final zero.
    fn text(&mut self, text: &str) -> List<'a, u8> {
        Some(WIPOffset::new(self.builder.create_string(text).value()))
    }

    fn subgraph(&mut self, subgraph: &'a Subgraph) -> WIPOffset<schema::Subgraph<'a>> {
        let tensors: Vec<_> = subgraph.tensors.iter().map(|tensor| self.tensor(tensor)).collect();
        let operators: Vec<_> = subgraph.operators.iter().map(|operator| self.operator(operator)).collect();
        let fields = schema::SubgraphArgs {
            tensors: Some(self.builder.create_vector(&tensors)),
            inputs: self.numbers(&subgraph.inputs),
            outputs: self.numbers(&subgraph.outputs),
            operators: Some(self.builder.create_vector(&operators)),
            name: self.text(&subgraph.name),
        };
        schema::Subgraph::create(&mut self.builder, &fields)
    }

    fn tensor(&mut self, tensor: &Tensor) -> WIPOffset<schema::Tensor<'a>> {
        let mut fields = schema::TensorArgs {
            shape: self.numbers(&tensor.shape),
            element: tensor.element.0,
            name: self.text(&tensor.name),
            is_variable: tensor.is_variable,
            sparsity: tensor.sparsity.map(|table| self.stored(table)),
            has_rank: tensor.has_rank,
            ..Default::default()
        };
        if !tensor.dynamic.is_empty() {
            let size = |(axis, &size)| if tensor.dynamic.contains(&axis) { -1 } else { size as i32 };
            fields.signature = self.list(tensor.shape.iter().enumerate().map(size));
        }
        if tensor.is_constant() {
            let stored = vector_in(self.file, &tensor.data).map(|position| self.stored(Stored(position)));
            let data = Some(stored.unwrap_or_else(|| self.aligned(&tensor.data)));
            fields.buffer = self.buffers.len() as u32;
            let buffer = schema::BufferArgs { data, ..Default::default() };
            self.buffers.push(schema::Buffer::create(&mut self.builder, &buffer));
        }
        let mut parameters = schema::QuantizationArgs::default();
        if let Some(quantization) = &tensor.quantization {
            parameters.scale = self.list(quantization.scales.iter().copied());
            parameters.zero_point = self.list(quantization.zero_points.iter().copied());
            parameters.axis = quantization.axis as i32;
        }
        if let Some((kind, table)) = tensor.details {
            (parameters.details_type, parameters.details) = (kind, Some(self.stored(table)));
        }
        fields.quantization = Some(schema::Quantization::create(&mut self.builder, &parameters));
        schema::Tensor::create(&mut self.builder, &fields)
    }

    fn operator(&mut self, operator: &'a Operator) -> WIPOffset<schema::Operator<'a>> {
        let entry = (&operator.code, operator.version);
        let code = *self.code_indices.entry(entry).or_insert_with(|| {
            self.codes.push(entry);
            self.codes.len() - 1
        });
        let [options, later] = operator.stored_options.map(|entry| entry.filter(|&(kind, _)| kind != 0));
        let custom = Some(&operator.custom_options).filter(|bytes| !bytes.is_empty());
        let fields = schema::OperatorArgs {
            code: code as u32,
            inputs: self.list(operator.inputs.iter().map(|input| input.map_or(-1, |index| index as i32))),
            outputs: self.numbers(&operator.outputs),
            options_type: schema::Options(options.map_or(0, |(kind, _)| kind)),
            options: options.map(|(kind, table)| {
                let entry = activation_entry(schema::Options(kind)).filter(|_| operator.drops_activation);
                entry.and_then(|entry| self.without_field(table, entry)).unwrap_or_else(|| self.stored(table))
            }),
            custom_options: custom.map(|bytes| self.aligned(bytes)),
            later_options_type: later.map_or(0, |(kind, _)| kind),
            later_options: later.map(|(_, table)| self.stored(table)),
        };
        schema::Operator::create(&mut self.builder, &fields)
    }

    fn code(&mut self, (code, version): (&Code, i32)) -> WIPOffset<schema::Code<'a>> {
        let (builtin, custom) = match code {
            Code::Builtin(code) => (*code as i32, None),
            Code::Custom(name) => (CUSTOM_CODE, self.text(name)),
        };
        let short_builtin = i8::try_from(builtin).unwrap_or(i8::MAX);
        schema::Code::create(&mut self.builder, &schema::CodeArgs { short_builtin, custom, version, builtin })
    }
}
