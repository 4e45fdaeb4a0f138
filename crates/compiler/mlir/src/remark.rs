//! Optimisation remarks, which go to the context's remark engine and not to its diagnostic handlers.

use crate::support::string_ref;
use crate::{Location, sys};

#[derive(Clone, Copy, Debug)]
pub enum RemarkKind {
    Passed = 1,
    Missed = 2,
}

pub struct Remark<'a> {
    pub kind: RemarkKind,
    pub name: &'a str,
    /// What filters are matched against.
    pub category: &'a str,
    pub function: &'a str,
    pub message: &'a str,
    pub arguments: &'a [(&'a str, &'a str)],
}

impl Location<'_> {
    /// Whether the context has an engine, and its filter let the remark through.
    pub fn emit_optimization_remark(self, remark: &Remark<'_>) -> bool {
        let (keys, values): (Vec<_>, Vec<_>) =
            remark.arguments.iter().map(|&(key, value)| (string_ref(key), string_ref(value))).unzip();
        // SAFETY: the location is live, the count matches both buffers, and IREE copies every text.
        unsafe {
            sys::mlirEmitOptimizationRemark(
                self.raw,
                remark.kind as _,
                string_ref(remark.name),
                string_ref(remark.category),
                string_ref(""),
                string_ref(remark.function),
                string_ref(remark.message),
                keys.len() as isize,
                keys.as_ptr(),
                values.as_ptr(),
            )
        }
    }
}
