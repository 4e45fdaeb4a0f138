//! Operations as text.

use crate::support::print;
use crate::{Operation, sys};

impl Operation<'_> {
    /// In custom syntax where there is one, with each location and attribute written in place.
    pub fn to_located_text(self) -> String {
        // SAFETY: the operation is live, the callback matches its data, and the flags are destroyed after their use.
        unsafe {
            let flags = sys::mlirOpPrintingFlagsCreate();
            sys::mlirOpPrintingFlagsEnableDebugInfo(flags, true, false);
            sys::mlirOpPrintingFlagsUseLocalScope(flags);
            // This undoes a flag of the command line that leaves out large constants.
            sys::mlirOpPrintingFlagsElideLargeElementsAttrs(flags, isize::MAX);
            let text =
                print(|callback, data| sys::mlirOperationPrintWithFlags(self.raw, flags, callback, data));
            sys::mlirOpPrintingFlagsDestroy(flags);
            text
        }
    }
}
