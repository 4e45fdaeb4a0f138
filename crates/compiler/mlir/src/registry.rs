//! The operations that IREE and its plugins register.

use std::ffi::c_void;

use crate::hidden::Hidden;
use crate::support::string_of;
use crate::{Context, sys};

/// The start of an `OperationName::Impl`, to which a `RegisteredOperationName` points.
#[repr(C)]
struct OperationName {
    _virtual_table: *const c_void,
    name: sys::MlirAttribute,
}

#[repr(C)]
struct OperationNames {
    first: *const *const OperationName,
    count: usize,
}

impl Context<'_> {
    /// Loads every dialect of the registry, and gives the names of all their operations.
    pub fn all_operation_names(self) -> Vec<String> {
        // SAFETY: the method returns an `ArrayRef` that the context owns, and IREE's revision fixes the
        // layout of its items, whose name is a `StringAttr`.
        unsafe {
            sys::mlirContextLoadAllAvailableDialects(self.raw);
            let list: extern "C" fn(sys::MlirContext) -> OperationNames =
                Hidden::RegisteredOperations.function();
            let names = list(self.raw);
            let name = |index| string_of(sys::mlirStringAttrGetValue((**names.first.add(index)).name));
            (0..names.count).map(name).collect()
        }
    }
}
