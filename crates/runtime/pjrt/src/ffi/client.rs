//! The plugin and its client. A client has no state, and making one is free: JAX does so in every program.

use std::ffi::c_void;

use super::types::{Ask, Header, NamedValue, Out, Span, Text};
use crate::device::{self, Device, PLATFORM};
use crate::error::{Code, Result};
use crate::python::STABLEHLO_VERSION;

#[repr(C)]
pub struct Client(u8);

static CLIENT: Client = Client(0);

static ATTRIBUTES: [NamedValue; 1] = [NamedValue::integers("stablehlo_current_version", &STABLEHLO_VERSION)];

#[repr(C)]
pub struct Attributes {
    header: Header,
    attributes: Out<Span<NamedValue>>,
}

pub fn attributes(arguments: &mut Attributes) -> Result<()> {
    arguments.attributes.write(Span::of(&ATTRIBUTES));
    Ok(())
}

#[repr(C)]
pub struct Create {
    header: Header,
    options: Out<Span<NamedValue>>,
    store_callbacks: Out<[*const c_void; 4]>,
    client: Out<&'static Client>,
}

pub fn create(arguments: &mut Create) -> Result<()> {
    arguments.client.write(&CLIENT);
    Ok(())
}

pub fn platform_name(ask: &mut Ask<Client, Text>) -> Result<()> {
    ask.answer(|_| Span::of(PLATFORM.as_bytes()))
}

pub fn platform_version(ask: &mut Ask<Client, Text>) -> Result<()> {
    ask.answer(|_| Span::of(concat!("coralnpu ", env!("CARGO_PKG_VERSION")).as_bytes()))
}

pub fn process_index(ask: &mut Ask<Client, i32>) -> Result<()> {
    ask.answer(|_| 0)
}

pub fn devices(ask: &mut Ask<Client, Span<&'static Device>>) -> Result<()> {
    ask.answer(|_| Span::of(&device::ALL))
}

#[repr(C)]
pub struct Lookup<'a> {
    header: Header,
    client: &'a Client,
    id: i32,
    device: Out<&'static Device>,
}

pub fn lookup(arguments: &mut Lookup) -> Result<()> {
    arguments.device.write(Device::with_id(arguments.id.into())?);
    Ok(())
}

#[repr(C)]
pub struct DefaultAssignment<'a> {
    header: Header,
    client: &'a Client,
    replicas: i32,
    partitions: i32,
    length: usize,
    first: Option<&'a mut Out<i32>>,
}

pub fn default_assignment(arguments: &mut DefaultAssignment) -> Result<()> {
    match arguments {
        DefaultAssignment { replicas: 1, partitions: 1, length: 1.., first: Some(first), .. } => {
            first.write(device::HOST.id);
            Ok(())
        }
        _ => Err(Code::Unimplemented.because("a program cannot be sharded or replicated")),
    }
}
