//! The pieces that argument structs are made of.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::{ptr, slice};

/// The start of every struct.
#[repr(C)]
pub struct Header {
    struct_size: usize,
    extensions: *const c_void,
}

impl Header {
    pub const fn sized(struct_size: usize) -> Self {
        Self { struct_size, extensions: ptr::null() }
    }
}

/// A field for an answer, which the caller may leave unset.
pub type Out<T> = MaybeUninit<T>;

/// A pointer and a length. One that is an answer must point into the object that was asked.
#[repr(C)]
pub struct Span<T> {
    start: *const T,
    length: usize,
}

impl<T> Span<T> {
    pub const fn of(items: &[T]) -> Self {
        Self { start: items.as_ptr(), length: items.len() }
    }

    /// # Safety
    /// The span must be an input of the call in progress.
    pub unsafe fn items(&self) -> &[T] {
        // SAFETY: the caller's promise.
        unsafe { items(self.start, self.length) }
    }
}

/// # Safety
/// Unless `length` is zero, that many items must be readable, and stay so.
pub unsafe fn items<'a, T>(start: *const T, length: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if length == 0 { &[] } else { unsafe { slice::from_raw_parts(start, length) } }
}

pub type Text = Span<u8>;

/// The arguments of a function that takes an object and answers with a `T`.
#[repr(C)]
pub struct Ask<'a, Object, T> {
    header: Header,
    pub object: &'a Object,
    pub answer: Out<T>,
}

impl<'a, Object, T> Ask<'a, Object, T> {
    pub fn answer(&mut self, find: impl FnOnce(&'a Object) -> T) -> crate::error::Result<()> {
        self.answer.write(find(self.object));
        Ok(())
    }
}

/// The arguments of a function that takes back an object.
#[repr(C)]
pub struct Destroy<Object> {
    header: Header,
    object: Option<Box<Object>>,
}

pub fn destroy<Object>(arguments: &mut Destroy<Object>) -> crate::error::Result<()> {
    arguments.object = None;
    Ok(())
}

/// For a function that has nothing to do.
pub fn succeed(_: &mut Header) -> crate::error::Result<()> {
    Ok(())
}

#[repr(C)]
pub struct NamedValue {
    header: Header,
    name: Text,
    kind: i32,
    value: Value,
    count: usize,
}

#[repr(C)]
union Value {
    integers: *const i64,
    real: f32,
}

// SAFETY: its pointers lead to constants.
unsafe impl Send for NamedValue {}
// SAFETY: the same.
unsafe impl Sync for NamedValue {}

impl NamedValue {
    pub const fn integers(name: &'static str, values: &'static [i64]) -> Self {
        Self::new(name, 2, Value { integers: values.as_ptr() }, values.len())
    }

    pub const fn real(name: &'static str, real: f32) -> Self {
        Self::new(name, 3, Value { real }, 1)
    }

    const fn new(name: &'static str, kind: i32, value: Value, count: usize) -> Self {
        Self { header: Header::sized(size_of::<Self>()), name: Span::of(name.as_bytes()), kind, value, count }
    }
}

/// Named values in the order that some functions want: the length first.
#[repr(C)]
pub struct CountedValues(pub usize, pub *const NamedValue);
