//! Errors and events. Work ends before its call returns, so every event is ready and has no error.

use std::ffi::c_void;
use std::ptr;

use super::types::{Ask, Header, Span, Text};
use crate::error::{Code, Error, Result};

pub fn message(ask: &mut Ask<Error, Text>) -> Result<()> {
    ask.answer(|error| Span::of(error.message.as_bytes()))
}

pub fn code(ask: &mut Ask<Error, Code>) -> Result<()> {
    ask.answer(|error| error.code)
}

#[repr(C)]
pub struct Event(u8);

pub static READY: Event = Event(0);

pub fn is_ready(ask: &mut Ask<Event, bool>) -> Result<()> {
    ask.answer(|_| true)
}

#[repr(C)]
pub struct OnReady<'a> {
    header: Header,
    event: &'a Event,
    callback: extern "C" fn(error: *mut c_void, context: *mut c_void),
    context: *mut c_void,
}

pub fn on_ready(arguments: &mut OnReady) -> Result<()> {
    (arguments.callback)(ptr::null_mut(), arguments.context);
    Ok(())
}
