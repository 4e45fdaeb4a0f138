//! What the shim forwards from IREE. IREE serialises the calls on one session.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use coralnpu_mlir::pass::{self, PassList};
use coralnpu_mlir::sys::{MlirAttribute, MlirContext, MlirDialect, MlirOpPassManager, MlirPass};
use coralnpu_mlir::{Attribute, Context};

use super::flags::{COMMAND_LINE, FlagValues};
use super::{EMBEDDING_STARTED, command_line, shim};
use crate::dialect::ALL_DIALECTS;
use crate::{devices, pipeline};

/// The plugin's part of one session of IREE.
struct SessionState {
    flags: FlagValues,
    /// Set on activation, which `iree-opt` never does.
    context: OnceLock<MlirContext>,
    /// Whether a pipeline of the session has taken the plugin's passes.
    scheduled: AtomicBool,
}

#[unsafe(no_mangle)]
extern "C" fn coralnpu_register_passes() {
    extern "C" fn create(index: usize) -> MlirPass {
        let pass = pipeline::ALL_PASSES[index];
        pass::create(&pass.name, pass.body(|| COMMAND_LINE.parse()))
    }
    for index in 0..pipeline::ALL_PASSES.len() {
        // SAFETY: `create` gives a new pass for each index below the count.
        unsafe { shim::shim_register_pass(create, index) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_register_dialect(registry: *mut c_void) {
    unsafe extern "C" fn load(context: MlirContext, index: usize) -> MlirDialect {
        // SAFETY: IREE passes a live context.
        let context = unsafe { Context::from_raw(context) };
        coralnpu_mlir::catch_panic(|| ALL_DIALECTS[index].load(context)).unwrap_or_else(|panic| {
            context.unknown_location().error(panic).emit();
            MlirDialect { ptr: std::ptr::null_mut() }
        })
    }
    for (index, dialect) in ALL_DIALECTS.iter().enumerate() {
        // SAFETY: the shim passes IREE's registry, and the name is static.
        unsafe {
            shim::shim_register_dialect(registry, dialect.id(), shim::string_ref(dialect.name), load, index)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_declare_flags(binder: *mut c_void) {
    // SAFETY: the shim passes the command line's binder, and these values are never dropped.
    unsafe { COMMAND_LINE.bind(binder) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_session_create(binder: *mut c_void) -> Box<SessionState> {
    let flags = COMMAND_LINE.duplicate();
    // SAFETY: the binder is the session's, which parses nothing once the session is being destroyed.
    unsafe { flags.bind(binder) };
    Box::new(SessionState { flags, context: OnceLock::new(), scheduled: AtomicBool::new(false) })
}

#[unsafe(no_mangle)]
extern "C" fn coralnpu_session_destroy(session: Box<SessionState>) {
    drop(session);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_session_activate(session: &SessionState, context: MlirContext) -> bool {
    EMBEDDING_STARTED.store(true, Ordering::Relaxed);
    session.context.get_or_init(|| context);
    let error = match session.flags.parse() {
        Err(error) => error.to_string(),
        Ok(_) if command_line::skips_passes() => pipeline::SKIPPED_PASSES.to_owned(),
        Ok(_) => return true,
    };
    // SAFETY: IREE passes a live context.
    unsafe { Context::from_raw(context) }.unknown_location().error(error).emit();
    false
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_session_extend_input(session: &SessionState, passes: MlirOpPassManager) {
    // SAFETY: IREE is building the list.
    pipeline::extend_input_conversion(unsafe { PassList::from_raw(passes) }, session.flags.parse());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_session_extend_preprocessing(
    session: &SessionState,
    passes: MlirOpPassManager,
) {
    session.scheduled.store(true, Ordering::Relaxed);
    // SAFETY: IREE is building its top-level list, and the pipeline only postpones passes that have yet to run.
    pipeline::extend_preprocessing(unsafe { PassList::from_raw(passes) }, session.flags.parse());
}

/// IREE looks the device up in every compilation that names it, so this catches those that skip the passes.
#[unsafe(no_mangle)]
extern "C" fn coralnpu_session_offers_device(session: &SessionState) -> bool {
    let Some(&context) = session.context.get().filter(|_| !session.scheduled.load(Ordering::Relaxed)) else {
        return true;
    };
    // SAFETY: the context lives as long as its session.
    unsafe { Context::from_raw(context) }.unknown_location().error(pipeline::SKIPPED_PASSES).emit();
    false
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_device_target(
    context: MlirContext,
    stub_target: MlirAttribute,
) -> MlirAttribute {
    // SAFETY: IREE passes a live context, and an attribute of it or null.
    let (context, stub_target) = unsafe { (Context::from_raw(context), Attribute::from_raw(stub_target)) };
    parse_or_null(context, &devices::device_target(stub_target))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_executable_target(context: MlirContext, with_host: bool) -> MlirAttribute {
    let target = if with_host { devices::EXECUTABLE_TARGET_WITH_HOST } else { devices::EXECUTABLE_TARGET };
    // SAFETY: IREE passes a live context.
    parse_or_null(unsafe { Context::from_raw(context) }, target)
}

fn parse_or_null(context: Context<'_>, text: &str) -> MlirAttribute {
    context.parse_attribute(text).map_or(MlirAttribute { ptr: std::ptr::null() }, Attribute::into_raw)
}
