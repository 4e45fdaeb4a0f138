//! Compiling and running. One type serves as both `PJRT_Executable` and `PJRT_LoadedExecutable`.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::buffer::Buffer;
use super::client::Client;
use super::device::MEMORY_KIND;
use super::status::{Event, READY};
use super::types::{Ask, CountedValues, Header, NamedValue, Out, Span, Text, items};
use crate::device::Device;
use crate::error::{Code, Result};
use crate::executable::Executable;
use crate::options::{Options, encode_assignment};

/// An executable, with the lists that answers point into.
pub struct Described {
    executable: Executable,
    deleted: AtomicBool,
    result_elements: Vec<i32>,
    result_dimensions: Vec<i64>,
    result_ranks: Vec<usize>,
    /// Long enough for the parameters and for the results.
    memory_kinds: Vec<&'static u8>,
    memory_kind_lengths: Vec<usize>,
    costs: Vec<NamedValue>,
    assignment: Vec<u8>,
}

pub type Handle = Arc<Described>;

impl Described {
    fn new(executable: Executable) -> Self {
        let results = || executable.results.iter();
        let arrays = executable.results.len().max(executable.parameters.len());
        Self {
            deleted: AtomicBool::new(false),
            result_elements: results().map(|shape| shape.element.code).collect(),
            result_dimensions: results().flat_map(|shape| shape.dimensions.clone()).collect(),
            result_ranks: results().map(|shape| shape.dimensions.len()).collect(),
            memory_kinds: vec![&MEMORY_KIND.as_bytes()[0]; arrays],
            memory_kind_lengths: vec![MEMORY_KIND.len(); arrays],
            costs: executable.costs().into_iter().map(|(name, cost)| NamedValue::real(name, cost)).collect(),
            assignment: encode_assignment(executable.device),
            executable,
        }
    }

    fn memory_kinds(&self, count: usize) -> Ragged<&'static u8> {
        Ragged { count, items: self.memory_kinds.as_ptr(), lengths: self.memory_kind_lengths.as_ptr() }
    }
}

#[repr(C)]
pub struct Program {
    header: Header,
    code: Text,
    format: Text,
}

#[repr(C)]
pub struct Compile<'a> {
    header: Header,
    client: &'a Client,
    program: &'a Program,
    options: Text,
    executable: Out<Box<Handle>>,
}

pub fn compile(arguments: &mut Compile) -> Result<()> {
    let Program { code, format, .. } = arguments.program;
    // SAFETY: all three are inputs.
    let (code, format, options) = unsafe { (code.items(), format.items(), arguments.options.items()) };
    if format != b"mlir" {
        let format = String::from_utf8_lossy(format);
        return Err(Code::Unimplemented.because(format!("programs must be MLIR, not {format:?}")));
    }
    let executable = Executable::compile(code, &Options::decode(options)?)?;
    arguments.executable.write(Box::new(Arc::new(Described::new(executable))));
    Ok(())
}

/// The lists have one entry for each device.
#[repr(C)]
pub struct Execute<'a> {
    header: Header,
    handle: &'a Handle,
    options: *const c_void,
    argument_lists: *const *const &'a Buffer,
    device_count: usize,
    argument_count: usize,
    result_lists: *const *mut Box<Buffer>,
    events: Option<&'a mut Out<&'static Event>>,
    device: Option<&'static Device>,
}

pub fn execute(call: &mut Execute) -> Result<()> {
    let Described { executable, deleted, .. } = &**call.handle;
    if call.device_count != 1 || deleted.load(Ordering::Relaxed) {
        return Err(Code::InvalidArgument.because("a program runs on one device, until it is deleted"));
    }
    // SAFETY: the one device has a list of `argument_count` buffers.
    let buffers = unsafe { items(*call.argument_lists, call.argument_count) };
    let arguments = buffers.iter().map(|buffer| buffer.array()).collect::<Result<Vec<_>>>()?;
    let device = call.device.unwrap_or(executable.device);
    for (index, result) in executable.run(&arguments)?.into_iter().enumerate() {
        // SAFETY: the device's list has room for as many results as `result_count` answers.
        unsafe { (*call.result_lists).add(index).write(Buffer::new(Arc::new(result), device)) };
    }
    if let Some(event) = &mut call.events {
        event.write(&READY);
    }
    Ok(())
}

pub fn share(ask: &mut Ask<Handle, Box<Handle>>) -> Result<()> {
    ask.answer(|handle| Box::new(handle.clone()))
}

pub fn delete(ask: &mut Ask<Handle, ()>) -> Result<()> {
    ask.answer(|handle| handle.deleted.store(true, Ordering::Relaxed))
}

pub fn is_deleted(ask: &mut Ask<Handle, bool>) -> Result<()> {
    ask.answer(|handle| handle.deleted.load(Ordering::Relaxed))
}

pub fn name(ask: &mut Ask<Handle, Text>) -> Result<()> {
    ask.answer(|handle| Span::of(handle.executable.name.as_bytes()))
}

pub fn fingerprint(ask: &mut Ask<Handle, Text>) -> Result<()> {
    ask.answer(|handle| Span::of(handle.executable.fingerprint.as_bytes()))
}

/// Its replicas, and its partitions.
pub fn one(ask: &mut Ask<Handle, usize>) -> Result<()> {
    ask.answer(|_| 1)
}

pub fn code_size(ask: &mut Ask<Handle, i64>) -> Result<()> {
    ask.answer(|handle| handle.executable.module_bytes() as i64)
}

pub fn costs(ask: &mut Ask<Handle, CountedValues>) -> Result<()> {
    ask.answer(|handle| CountedValues(handle.costs.len(), handle.costs.as_ptr()))
}

pub fn devices(ask: &mut Ask<Handle, Span<&'static Device>>) -> Result<()> {
    ask.answer(|handle| Span::of(handle.executable.device.alone()))
}

/// The replica and the partition of each device.
pub fn logical_ids(ask: &mut Ask<Handle, Span<[i32; 2]>>) -> Result<()> {
    ask.answer(|_| Span::of(&[[0, 0]]))
}

#[repr(C)]
pub struct Serialized {
    bytes: Text,
    owner: Box<Handle>,
    delete: extern "C" fn(Box<Handle>),
}

pub fn assignment(ask: &mut Ask<Handle, Serialized>) -> Result<()> {
    extern "C" fn delete(_: Box<Handle>) {}
    ask.answer(|handle| Serialized {
        bytes: Span::of(&handle.assignment),
        owner: handle.clone().into(),
        delete,
    })
}

pub fn result_count(ask: &mut Ask<Handle, usize>) -> Result<()> {
    ask.answer(|handle| handle.executable.results.len())
}

pub fn result_elements(ask: &mut Ask<Handle, Span<i32>>) -> Result<()> {
    ask.answer(|handle| Span::of(&handle.result_elements))
}

/// `count` lists, each with its length.
#[repr(C)]
pub struct Ragged<T> {
    count: usize,
    items: *const T,
    lengths: *const usize,
}

pub fn result_dimensions(ask: &mut Ask<Handle, Ragged<i64>>) -> Result<()> {
    ask.answer(|handle| Ragged {
        count: handle.result_ranks.len(),
        items: handle.result_dimensions.as_ptr(),
        lengths: handle.result_ranks.as_ptr(),
    })
}

pub fn result_memory_kinds(ask: &mut Ask<Handle, Ragged<&'static u8>>) -> Result<()> {
    ask.answer(|handle| handle.memory_kinds(handle.executable.results.len()))
}

pub fn parameter_memory_kinds(ask: &mut Ask<Handle, Ragged<&'static u8>>) -> Result<()> {
    ask.answer(|handle| handle.memory_kinds(handle.executable.parameters.len()))
}
