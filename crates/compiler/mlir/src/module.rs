//! The module, from which every other handle borrows, and the edits that change what it owns.

use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;

use crate::support::{print, string_ref};
use crate::{Context, Operation, sys};

/// Bytecode aligns its resources within the file, so the buffer must be at least as aligned as any of them.
const BYTECODE_ALIGNMENT: usize = 4096;

/// A `builtin.module` in a context that lives for `'c`.
pub struct Module<'c> {
    raw: sys::MlirOperation,
    owned: bool,
    /// Detached operations, which handles may still point into.
    erased: RefCell<Vec<sys::MlirOperation>>,
    context: PhantomData<&'c ()>,
}

impl<'c> Module<'c> {
    /// # Safety
    /// `raw` must be a module that nothing else uses while the result lives.
    pub(crate) unsafe fn borrow(raw: sys::MlirOperation) -> Self {
        Self { raw, owned: false, erased: RefCell::default(), context: PhantomData }
    }

    /// Parses text or bytecode. Errors go to the context's diagnostic handlers.
    pub fn parse(context: Context<'c>, source: &[u8]) -> Option<Self> {
        let mut buffer = vec![0; source.len() + BYTECODE_ALIGNMENT];
        let start = buffer.as_ptr().align_offset(BYTECODE_ALIGNMENT);
        let aligned = &mut buffer[start..start + source.len()];
        aligned.copy_from_slice(source);
        // SAFETY: a NUL follows the source, as the lexer needs, and the parser copies what it keeps.
        let module = unsafe { sys::mlirModuleCreateParse(context.raw, string_ref(aligned)) };
        if module.ptr.is_null() {
            return None;
        }
        // SAFETY: the module is new, so this is its only owner.
        let mut module = unsafe { Self::borrow(sys::mlirModuleGetOperation(module)) };
        module.owned = true;
        Some(module)
    }

    pub fn operation(&self) -> Operation<'_> {
        Operation::wrap(self.raw)
    }

    pub fn context(&self) -> Context<'_> {
        self.operation().context()
    }

    /// The top-level operations that have a name, by that name.
    pub fn symbols(&self) -> HashMap<String, Operation<'_>> {
        self.operation().children().into_iter().filter_map(|op| Some((op.symbol_name()?, op))).collect()
    }

    /// Parses one operation that uses no outside value, and puts it just before `anchor`.
    pub fn parse_before<'m>(&'m self, text: &str, anchor: Operation<'m>) -> Option<Operation<'m>> {
        let parsed = Module::parse(self.context(), text.as_bytes())?;
        let op = Operation::wrap(parsed.operation().children().first()?.raw);
        op.move_before(anchor);
        Some(op)
    }

    /// Removes an operation whose results have no uses.
    pub fn erase<'m>(&'m self, op: Operation<'m>) {
        assert!(op.is_unused(), "'{}' is erased while it is in use", op.name());
        assert!(op.block().is_some(), "'{}' is erased twice", op.name());
        // SAFETY: the operations are live. Once they use nothing, they can be destroyed in any order.
        unsafe {
            for inner in op.walk().into_iter().filter(|inner| !inner.operands().is_empty()) {
                sys::mlirOperationSetOperands(inner.raw, 0, std::ptr::null());
            }
            sys::mlirOperationRemoveFromParent(op.raw);
        }
        self.erased.borrow_mut().push(op.raw);
    }

    /// Runs a comma-separated list of IREE's passes. Errors go to the context's diagnostic handlers.
    pub(crate) fn run_passes(&mut self, passes: &str) -> bool {
        let module = self.exclusive();
        // SAFETY: no handle into the module is left, and the manager is destroyed after its last use.
        unsafe {
            let manager =
                sys::mlirPassManagerCreateOnOperation(self.context().raw, string_ref("builtin.module"));
            let list = sys::mlirPassManagerGetAsOpPassManager(manager);
            let error = print(|callback, data| {
                sys::mlirOpPassManagerAddPipeline(list, string_ref(passes), callback, data);
            });
            let succeeded = error.is_empty() && sys::mlirPassManagerRunOnOp(manager, module).value != 0;
            sys::mlirPassManagerDestroy(manager);
            assert!(error.is_empty(), "IREE refuses the passes '{passes}': {error}");
            succeeded
        }
    }

    /// The module, for IREE's code that may change all of it.
    pub(crate) fn exclusive(&mut self) -> sys::MlirOperation {
        for op in self.erased.get_mut().drain(..) {
            // SAFETY: the operation is detached and unused, and the mutable borrow rules out handles to it.
            unsafe { sys::mlirOperationDestroy(op) }
        }
        self.raw
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        let module = self.exclusive();
        if self.owned {
            // SAFETY: this is the only owner.
            unsafe { sys::mlirOperationDestroy(module) }
        }
    }
}
