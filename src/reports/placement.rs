//! `coralnpu.placement.v1`: where each dispatch runs and why, and the kernels that it became.

use std::collections::HashMap;

use coralnpu_mlir::{Diagnostic, Module, Operation};
use serde::Serialize;

use super::{kernels, send};
use crate::options::{Destination, Options};
use crate::read::launches::{self, Launched};
use crate::read::liveness::{self, Peak};
use crate::read::loops;
use crate::read::signature::{self, Signature};
use crate::read::site::program;
use crate::record::Record;

#[derive(Serialize)]
struct Report {
    schema: &'static str,
    threshold: f64,
    itcm_bytes: u32,
    dtcm_bytes: u32,
    peak_buffers: Peak,
    functions: Vec<Signature>,
    dispatches: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    record: Record,
    /// The function that holds it.
    function: Option<String>,
    repeats: Option<u64>,
    kernels: Vec<KernelEntry>,
}

#[derive(Serialize)]
struct KernelEntry {
    /// The name of its dumped files, less their extensions.
    file: String,
    itcm_bytes: usize,
    dtcm_bytes: usize,
}

pub fn write<'m>(
    module: &'m Module<'_>,
    destination: &Destination,
    options: &Options,
) -> Result<(), Diagnostic<'m>> {
    let report = gather(module, &launches::all(module)?, options);
    let text = serde_json::to_string_pretty(&report).expect("the report's keys are text") + "\n";
    send(module, "the placement", text.as_bytes(), destination)
}

fn gather(module: &Module<'_>, launches: &[Launched<'_>], options: &Options) -> Report {
    let launches: HashMap<_, _> = launches.iter().map(|it| (it.launch, it)).collect();
    let mut dispatches = Vec::new();
    for op in program(module) {
        let function = || op.ancestors().find_map(Operation::symbol_name);
        let mut entries: Vec<_> = Record::read_all(op)
            .into_iter()
            .map(|record| Entry {
                record,
                function: function(),
                repeats: loops::repeats(op),
                kernels: Vec::new(),
            })
            .collect();
        if let Some(launched @ Launched { image, .. }) = launches.get(&op) {
            for (kernel, (position, file)) in
                image.kernels.iter().zip(kernels::owners(launched, &options.linking))
            {
                let itcm_bytes = kernel.code_bytes(&image.memory);
                let dtcm_bytes = kernel.dtcm_used as usize + kernel.stack.len();
                if let Some(entry) = entries.get_mut(position) {
                    entry.kernels.push(KernelEntry { file, itcm_bytes, dtcm_bytes });
                }
            }
        }
        dispatches.extend(entries);
    }
    dispatches.sort_by_key(|entry| entry.record.index);
    let scratch = |op| {
        launches.get(&op).map_or(0, |it| {
            it.image
                .arena_bytes
                .saturating_sub(
                    it.image.bindings.iter().filter(|it| it.arena_offset.is_some()).map(|it| it.bytes).sum(),
                )
                .into()
        })
    };
    Report {
        schema: "coralnpu.placement.v1",
        threshold: options.threshold,
        itcm_bytes: options.target.memory.itcm.size,
        dtcm_bytes: options.target.memory.dtcm.size,
        peak_buffers: liveness::peak(module, &scratch),
        functions: signature::read(module),
        dispatches,
    }
}
