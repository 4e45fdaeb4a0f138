//! Tells each decision about a dispatch as an optimisation remark, which IREE drops unless a filter asks for it.

use std::fmt::Display;

use coralnpu_mlir::{Operation, Remark, RemarkKind};
use coralnpu_placement::Device;

use crate::iree;
use crate::record::Record;

/// IREE matches its filter against a whole category, so a remark that its own does not pass is offered under this.
const GENERAL_CATEGORY: &str = "coralnpu";
const PLACEMENT: &str = "coralnpu-placement";
const CODEGEN: &str = "coralnpu-codegen";

pub fn placed(dispatch: Operation<'_>, record: &Record) {
    let (kind, name, device) = match record.device == Device::Npu {
        true => (RemarkKind::Passed, "PlacedOnNpu", "NPU"),
        false => (RemarkKind::Missed, "PlacedOnHost", "host"),
    };
    emit(
        dispatch,
        record,
        (kind, PLACEMENT, name),
        format_args!("is placed on the {device}: {}", record.reason),
    );
}

pub fn compiled(dispatch: Operation<'_>, record: &Record) {
    let codegen = record.codegen.as_deref().unwrap_or_default();
    emit(
        dispatch,
        record,
        (RemarkKind::Passed, CODEGEN, "Compiled"),
        format_args!("is compiled to {codegen} code"),
    );
}

pub fn left_to_general(dispatch: Operation<'_>, record: &Record, cause: impl Display) {
    let identity = (RemarkKind::Missed, CODEGEN, "FallbackToGeneral");
    emit(dispatch, record, identity, format_args!("falls back to the general path: {cause}"));
}

pub fn moved_to_host(dispatch: Operation<'_>, record: &Record, cause: impl Display) {
    let identity = (RemarkKind::Missed, PLACEMENT, "FallbackToHost");
    emit(dispatch, record, identity, format_args!("runs on the host: {cause}"));
}

fn emit(
    dispatch: Operation<'_>,
    record: &Record,
    (kind, category, name): (RemarkKind, &str, &str),
    predicate: impl Display,
) {
    let message = &format!("layer '{}' ({}) {predicate}", record.layer, record.name);
    let arguments = &[("Layer", &*record.layer), ("Device", record.device.name())];
    let location = dispatch.location();
    let offer = |category| {
        location.emit_optimization_remark(&Remark {
            kind,
            name,
            category,
            function: &record.name,
            message,
            arguments,
        })
    };
    if (offer(category) || offer(GENERAL_CATEGORY)) && iree::remarks_need_showing() {
        location.emit_remark(message);
    }
}
