//! The order of the passes, and their place in IREE's pipeline.
//!
//! The last hook that IREE offers is at preprocessing, before dispatches are formed. The passes join its list
//! there, behind one that moves them to the end of the `flow` phase when the list is complete. So IREE runs
//! each of its own passes once, with the user's flags.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use coralnpu_mlir::pass::{PassList, PassName};

use crate::options::{OptionError, Options};
use crate::passes::*;

/// Run before IREE converts its input.
static ON_INPUT: &[&Pass] = &[
    &name_source::PASS,
    &choose_function::PASS,
    &lower_ktdp::PASS,
    &fix_batch::PASS,
    &keep_unsigned_results::PASS,
    &extend_i48::PASS,
];

/// Runs at preprocessing, while IREE has not yet dropped a device that nothing uses.
static ON_DEVICES: &Pass = &find_devices::PASS;

/// Run at preprocessing, to shape what IREE then fuses.
static ON_LINALG: &[&Pass] = &[
    &export_unsigned::PASS,
    &keep_state::PASS,
    &trim_windows::PASS,
    &clamp_gathers::PASS,
    &mask_scatters::PASS,
    &promote_bf16::PASS,
    &separate_starts::PASS,
    &isolate_slices::PASS,
];

/// Run just before IREE evaluates constants.
static ON_CONSTANTS: &[&Pass] = &[&fold_weights::PASS, &guard_initializers::PASS];

/// Run in this order once dispatches are formed.
static ON_DISPATCHES: &[&Pass] = &[
    &place::PASS,
    &shorten_erfc::PASS,
    &compile::PASS,
    &copy_constant_starts::PASS,
    &unslice_gathers::PASS,
    &keep_filled_loops::PASS,
    &repair_math::PASS,
    &link_kernels::PASS,
    &check_fit::PASS,
    &report::PASS,
    &export::PASS,
    &forget_folder::PASS,
    &lower_launches::PASS,
    &erase_unused::PASS,
    &retire_device::PASS,
];

/// Run only by name, in `iree-opt`.
static FOR_TOOLS: &[&Pass] = &[&list_ops::PASS, &refine_shapes::PASS];

/// Runs once IREE has formed its commands, or straight after the others if it never does.
static ON_COMMANDS: &Pass = &profile_affinity::PASS;

pub static ALL_PASSES: LazyLock<Vec<&Pass>> = LazyLock::new(|| {
    [
        &pic::PASSES.map(|(pass, _)| pass)[..],
        FOR_TOOLS,
        ON_INPUT,
        &[ON_DEVICES],
        ON_LINALG,
        ON_CONSTANTS,
        ON_DISPATCHES,
        &[ON_COMMANDS],
    ]
    .concat()
});

static SCHEDULE: PassName = PassName {
    argument: "coralnpu-schedule",
    description: "Moves the plugin's passes to the end of the flow phase",
};

pub const SKIPPED_PASSES: &str = "this compilation names the coralnpu device but skips the passes that compile for it: \
    --compile-from must be start, input or abi, and --iree-execution-model cannot be host-only; to resume from the \
    output of --compile-to=flow or later, which has its launches already, leave the device flags out";

pub fn extend_input_conversion(list: PassList, options: Result<Options, OptionError>) {
    pic::schedule(list, &options);
    for pass in ON_INPUT {
        pass.schedule(list, &options, |_| true);
    }
}

pub fn extend_preprocessing(list: PassList, options: Result<Options, OptionError>) {
    // A compilation that stops before the flow phase keeps the device, so that resuming it is an error.
    let reaches_flow = Arc::new(AtomicBool::new(false));
    let found = reaches_flow.clone();
    list.push(
        &SCHEDULE,
        Arc::new(move |_| {
            found.store(postpone(list), Ordering::Relaxed);
            Ok(())
        }),
    );
    let schedule_if_flow_follows = |pass: &'static Pass| {
        let reaches_flow = reaches_flow.clone();
        pass.schedule(list, &options, move |_| reaches_flow.load(Ordering::Relaxed));
    };
    schedule_if_flow_follows(ON_DEVICES);
    for pass in ON_LINALG {
        pass.schedule(list, &options, |_| true);
    }
    // `postpone` counts on this order.
    for pass in ON_CONSTANTS.iter().chain(ON_DISPATCHES).chain([&ON_COMMANDS]) {
        schedule_if_flow_follows(pass);
    }
}

/// Moves [`ON_COMMANDS`], [`ON_DISPATCHES`] and [`ON_CONSTANTS`] to their places, if the list has the flow phase.
fn postpone(list: PassList) -> bool {
    let arguments = list.arguments();
    let last = |argument: &str| arguments.iter().rposition(|other| other == argument);
    let (Some(first), Some(flow)) =
        (last(ON_DISPATCHES[0].name.argument), last("iree-flow-outline-dispatch-regions"))
    else {
        return false;
    };
    let stream = last("iree-stream-verify-input").unwrap_or(arguments.len());
    let closes_flow = |argument: &String| argument == "symbol-dce" || argument.starts_with("iree-flow-");
    let end = arguments[..stream].iter().rposition(closes_flow).map_or(0, |position| position + 1);
    if !(first < flow && flow < end) {
        return false;
    }
    // The one pass on commands comes right after those on dispatches, and those on constants right before.
    list.postpone(first..first + ON_DISPATCHES.len() + 1, end);
    if let Some(commands) =
        arguments.iter().rposition(|it| it.starts_with("iree-stream-")).filter(|&it| it >= end)
    {
        list.postpone(end - 1..end, commands + 1);
    }
    if let Some(evaluator) = list.arguments().iter().position(|it| it == "iree-consteval-jit-globals") {
        list.postpone(first - ON_CONSTANTS.len()..first, evaluator);
    }
    true
}
