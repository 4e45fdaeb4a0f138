//! Dialects that are defined by IRDL text, with further checks written in Rust.

use std::ffi::c_void;

use crate::hidden::Hidden;
use crate::support::string_ref;
use crate::{Context, Module, Operation, catch_panic, sys};

/// Checks an operation, and gives the cause if it is invalid.
type Verifier = fn(Operation<'_>) -> Result<(), String>;

/// A property that IREE's own verifier and passes look for.
#[derive(Clone, Copy)]
pub enum Trait {
    Terminator,
    NoTerminator,
}

/// A dialect of the plugin.
#[repr(align(8))]
pub struct DialectDefinition {
    pub name: &'static str,
    pub irdl: &'static str,
    /// Each operation's full name, and what checks the constraints that IRDL cannot state.
    pub verifiers: &'static [(&'static str, Verifier)],
    pub traits: &'static [(&'static str, Trait)],
}

impl DialectDefinition {
    /// The dialect's identity in IREE.
    pub fn id(&'static self) -> sys::MlirTypeID {
        // SAFETY: the address is static and aligned as IREE needs.
        unsafe { sys::mlirTypeIDCreate(std::ptr::from_ref(self).cast()) }
    }

    /// Defines the dialect in a context that does not have it yet.
    pub fn load(&'static self, context: Context<'_>) -> sys::MlirDialect {
        type LoadIrdlDialect = unsafe extern "C" fn(*const c_void, *const sys::MlirContext) -> *mut c_void;
        type LoadDialects = unsafe extern "C" fn(sys::MlirOperation) -> sys::MlirLogicalResult;

        // SAFETY: this is the body of a closure with no captures, which takes the context by reference.
        unsafe { Hidden::LoadIrdlDialect.function::<LoadIrdlDialect>()(std::ptr::null(), &context.raw) };
        let mut irdl = Module::parse(context, self.irdl.as_bytes()).expect("the IRDL parses");
        // SAFETY: the function takes a `ModuleOp`, which is one pointer, and returns one byte.
        let loaded = unsafe { Hidden::LoadDialects.function::<LoadDialects>()(irdl.exclusive()) };
        assert!(loaded.value != 0, "the IRDL loads");

        let callbacks = sys::MlirDynamicOpTraitCallbacks {
            construct: None,
            destruct: None,
            // The second runs after the checks of the IRDL, and the first before them.
            verifyTrait: Some(accept),
            verifyRegionTrait: Some(verify),
        };
        for (name, verifier) in self.verifiers {
            // SAFETY: the IRDL has just registered the operation, and the data is the verifier that `verify` expects.
            unsafe {
                assert!(sys::mlirContextIsRegisteredOperation(context.raw, string_ref(name)));
                let data = std::ptr::from_ref(verifier).cast_mut().cast();
                let checks = sys::mlirDynamicOpTraitCreate(self.id(), callbacks, data);
                sys::mlirDynamicOpTraitAttach(checks, string_ref(name), context.raw);
            }
        }
        for (name, property) in self.traits {
            // SAFETY: the operation is registered, and takes ownership of the trait.
            unsafe {
                let property = match property {
                    Trait::Terminator => sys::mlirDynamicOpTraitIsTerminatorCreate(),
                    Trait::NoTerminator => sys::mlirDynamicOpTraitNoTerminatorCreate(),
                };
                sys::mlirDynamicOpTraitAttach(property, string_ref(name), context.raw);
            }
        }
        // SAFETY: the context is live.
        unsafe { sys::mlirContextGetOrLoadDialect(context.raw, string_ref(self.name)) }
    }
}

unsafe extern "C" fn verify(op: sys::MlirOperation, verifier: *mut c_void) -> sys::MlirLogicalResult {
    // SAFETY: `load` passes the address of a static verifier.
    let verifier = unsafe { *verifier.cast::<Verifier>() };
    let op = Operation::wrap(op);
    let outcome = catch_panic(|| verifier(op)).unwrap_or_else(Err);
    if let Err(cause) = &outcome {
        op.location().error(format!("'{}' op {cause}", op.name())).emit();
    }
    sys::MlirLogicalResult { value: outcome.is_ok().into() }
}

extern "C" fn accept(_: sys::MlirOperation, _: *mut c_void) -> sys::MlirLogicalResult {
    sys::MlirLogicalResult { value: 1 }
}
