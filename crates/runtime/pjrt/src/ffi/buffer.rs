//! Buffers: arrays on a device, and the copies to and from the caller's memory.

use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::client::Client;
use super::status::{Event, READY};
use super::types::{Ask, Header, Out, Span};
use crate::array::Array;
use crate::device::Device;
use crate::error::{Code, Result};
use crate::shape::{Element, Shape};

pub struct Buffer {
    shape: Shape,
    device: &'static Device,
    minor_to_major: Vec<i64>,
    /// None once it is deleted. A call in progress keeps its own reference.
    array: Mutex<Option<Arc<Array>>>,
}

impl Buffer {
    pub fn new(array: Arc<Array>, device: &'static Device) -> Box<Self> {
        let shape = array.shape.clone();
        let minor_to_major = row_major(&shape);
        Box::new(Self { shape, device, minor_to_major, array: Mutex::new(Some(array)) })
    }

    pub fn array(&self) -> Result<Arc<Array>> {
        self.slot().clone().ok_or_else(|| Code::InvalidArgument.because("the array has been deleted"))
    }

    fn slot(&self) -> MutexGuard<'_, Option<Arc<Array>>> {
        self.array.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn row_major(shape: &Shape) -> Vec<i64> {
    (0..shape.dimensions.len() as i64).rev().collect()
}

/// The fields after `order` are those of a tiled layout. For one of strides, `order` holds the strides.
#[repr(C)]
pub struct Layout {
    header: Out<Header>,
    inner_header: Out<Header>,
    order: Span<i64>,
    tiles: Out<[*const u8; 2]>,
    tile_count: Out<usize>,
    kind: i32,
}

const TILED: i32 = 0;

fn require_row_major(layout: Option<&Layout>, shape: &Shape) -> Result<()> {
    let Some(layout) = layout else { return Ok(()) };
    let expected = if layout.kind == TILED { row_major(shape) } else { shape.dense_strides() };
    // SAFETY: the layout is an input.
    if unsafe { layout.order.items() } == expected {
        Ok(())
    } else {
        Err(Code::Unimplemented.because("arrays must have the row-major layout"))
    }
}

#[repr(C)]
pub struct FromHost<'a> {
    header: Header,
    client: &'a Client,
    data: *const u8,
    element: i32,
    dimensions: Span<i64>,
    strides: Span<i64>,
    semantics: i32,
    device: Option<&'static Device>,
    memory: Option<&'static Device>,
    layout: Option<&'a Layout>,
    done: Out<&'static Event>,
    buffer: Out<Box<Buffer>>,
}

pub fn from_host(arguments: &mut FromHost) -> Result<()> {
    // SAFETY: both are inputs.
    let (dimensions, strides) = unsafe { (arguments.dimensions.items(), arguments.strides.items()) };
    let shape = Shape::new(Element::with_code(arguments.element)?, dimensions.to_vec())?;
    require_row_major(arguments.layout, &shape)?;
    let strides = if strides.is_empty() { shape.dense_strides() } else { strides.to_vec() };
    let device = arguments.memory.or(arguments.device).filter(|_| strides.len() == dimensions.len());
    let device =
        device.ok_or_else(|| Code::InvalidArgument.because("an array lacks a device or a stride"))?;
    let array = Array::gather(shape, &strides, |offset, run| {
        // SAFETY: the caller's array has an element wherever its strides lead.
        unsafe { ptr::copy_nonoverlapping(arguments.data.offset(offset), run.as_mut_ptr(), run.len()) }
    })?;
    arguments.done.write(&READY);
    arguments.buffer.write(Buffer::new(Arc::new(array), device));
    Ok(())
}

#[repr(C)]
pub struct ToHost<'a> {
    header: Header,
    buffer: &'a Buffer,
    layout: Option<&'a Layout>,
    /// Null asks for the size.
    destination: *mut u8,
    size: Out<usize>,
    done: Out<Option<&'static Event>>,
}

pub fn to_host(arguments: &mut ToHost) -> Result<()> {
    let array = arguments.buffer.array()?;
    require_row_major(arguments.layout, &array.shape)?;
    if arguments.destination.is_null() {
        arguments.size.write(array.shape.bytes);
    } else {
        // SAFETY: with a destination, the caller gives its size, and that many bytes are writable.
        unsafe {
            if arguments.size.assume_init() < array.shape.bytes {
                return Err(Code::InvalidArgument.because(format!("too little room for {}", array.shape)));
            }
            ptr::copy_nonoverlapping(array.data.as_ptr(), arguments.destination, array.shape.bytes);
        }
    }
    arguments.done.write(Some(&READY));
    Ok(())
}

#[repr(C)]
pub struct CopyTo<'a> {
    header: Header,
    buffer: &'a Buffer,
    device: &'static Device,
    copy: Out<Box<Buffer>>,
}

/// Arrays never change, so the two buffers share one.
pub fn copy_to(arguments: &mut CopyTo) -> Result<()> {
    arguments.copy.write(Buffer::new(arguments.buffer.array()?, arguments.device));
    Ok(())
}

pub fn element(ask: &mut Ask<Buffer, i32>) -> Result<()> {
    ask.answer(|buffer| buffer.shape.element.code)
}

pub fn dimensions(ask: &mut Ask<Buffer, Span<i64>>) -> Result<()> {
    ask.answer(|buffer| Span::of(&buffer.shape.dimensions))
}

pub fn dynamic_dimensions(ask: &mut Ask<Buffer, Span<usize>>) -> Result<()> {
    ask.answer(|_| Span::of(&[]))
}

pub fn layout(ask: &mut Ask<Buffer, Layout>) -> Result<()> {
    ask.answer(|buffer| Layout {
        header: Out::new(Header::sized(size_of::<Layout>())),
        inner_header: Out::new(Header::sized(size_of::<Header>() + 5 * size_of::<usize>())),
        order: Span::of(&buffer.minor_to_major),
        tiles: Out::zeroed(),
        tile_count: Out::new(0),
        kind: TILED,
    })
}

pub fn size(ask: &mut Ask<Buffer, usize>) -> Result<()> {
    ask.answer(|buffer| buffer.shape.bytes)
}

pub fn device(ask: &mut Ask<Buffer, &'static Device>) -> Result<()> {
    ask.answer(|buffer| buffer.device)
}

pub fn delete(ask: &mut Ask<Buffer, ()>) -> Result<()> {
    ask.answer(|buffer| *buffer.slot() = None)
}

pub fn is_deleted(ask: &mut Ask<Buffer, bool>) -> Result<()> {
    ask.answer(|buffer| buffer.slot().is_none())
}

/// No, so that JAX copies an array out rather than keep a pointer that `delete` would leave dangling.
pub fn is_on_cpu(ask: &mut Ask<Buffer, bool>) -> Result<()> {
    ask.answer(|_| false)
}

pub fn ready_event(ask: &mut Ask<Buffer, &'static Event>) -> Result<()> {
    ask.answer(|_| &READY)
}

pub fn address(ask: &mut Ask<Buffer, *const u8>) -> Result<()> {
    let array = ask.object.array()?;
    ask.answer(|_| array.data.as_ptr())
}
