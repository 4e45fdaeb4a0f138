//! Devices, their descriptions and their memories, which are all one object.

use std::ffi::c_void;
use std::ptr;

use super::types::{Ask, CountedValues, NamedValue, Span, Text};
use crate::device::Device;
use crate::error::Result;

pub const MEMORY_KIND: &str = "device";

pub fn itself<'a>(ask: &mut Ask<'a, Device, &'a Device>) -> Result<()> {
    ask.answer(|device| device)
}

pub fn alone(ask: &mut Ask<Device, Span<&'static Device>>) -> Result<()> {
    ask.answer(|device| Span::of(device.alone()))
}

pub fn id(ask: &mut Ask<Device, i32>) -> Result<()> {
    ask.answer(|device| device.id)
}

/// Its process, and the number of its kind of memory.
pub fn zero(ask: &mut Ask<Device, i32>) -> Result<()> {
    ask.answer(|_| 0)
}

pub fn is_addressable(ask: &mut Ask<Device, bool>) -> Result<()> {
    ask.answer(|_| true)
}

pub fn kind(ask: &mut Ask<Device, Text>) -> Result<()> {
    ask.answer(|device| Span::of(device.kind.as_bytes()))
}

pub fn description(ask: &mut Ask<Device, Text>) -> Result<()> {
    ask.answer(|device| Span::of(device.description.as_bytes()))
}

pub fn memory_kind(ask: &mut Ask<Device, Text>) -> Result<()> {
    ask.answer(|_| Span::of(MEMORY_KIND.as_bytes()))
}

pub fn description_attributes(ask: &mut Ask<Device, CountedValues>) -> Result<()> {
    ask.answer(|_| CountedValues(0, ptr::dangling()))
}

#[repr(C)]
pub struct Attributes {
    values: Span<NamedValue>,
    owner: *mut c_void,
    delete: extern "C" fn(*mut c_void),
}

pub fn attributes(ask: &mut Ask<Device, Attributes>) -> Result<()> {
    extern "C" fn nothing_to_delete(_: *mut c_void) {}
    ask.answer(|_| Attributes { values: Span::of(&[]), owner: ptr::null_mut(), delete: nothing_to_delete })
}
