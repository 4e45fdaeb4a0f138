//! IREE's verifier, asked for its verdict.

use std::ffi::c_void;

use crate::support::print;
use crate::{Operation, sys};

impl Operation<'_> {
    /// Runs the verifier. Its messages are returned, and not shown.
    pub fn verify(self) -> Result<(), String> {
        unsafe extern "C" fn keep(
            diagnostic: sys::MlirDiagnostic,
            messages: *mut c_void,
        ) -> sys::MlirLogicalResult {
            // SAFETY: the diagnostic is live during the call, and `messages` is the vector below.
            unsafe {
                let message = print(|callback, data| sys::mlirDiagnosticPrint(diagnostic, callback, data));
                (*messages.cast::<Vec<String>>()).push(message);
            }
            sys::MlirLogicalResult { value: 1 }
        }
        let (context, mut messages) = (self.context().raw, Vec::<String>::new());
        // SAFETY: the handler is detached before `messages` goes.
        let is_valid = unsafe {
            let handler = sys::mlirContextAttachDiagnosticHandler(
                context,
                Some(keep),
                (&raw mut messages).cast(),
                None,
            );
            let is_valid = sys::mlirOperationVerify(self.raw);
            sys::mlirContextDetachDiagnosticHandler(context, handler);
            is_valid
        };
        if is_valid { Ok(()) } else { Err(messages.join("; ")) }
    }
}
