//! `coralnpu.placement.v1`: where each dispatch runs and why, and the kernels that it became.

use std::collections::HashMap;

use coralnpu_graph::LayerId;
use coralnpu_image::Image;
use coralnpu_mlir::{Diagnostic, Module, Operation};
use coralnpu_placement::record::{Kernel, Placed, Placement};

use super::{kernels, send};
use crate::options::{Destination, Options};
use crate::read::launches::{self, Launched};
use crate::read::site::program;
use crate::read::{liveness, loops, signature, uncounted};
use crate::record::Record;

pub fn write<'m>(
    module: &'m Module<'_>,
    destination: &Destination,
    options: &Options,
) -> Result<(), Diagnostic<'m>> {
    let report = gather(module, &launches::all(module)?, options);
    let text = serde_json::to_string_pretty(&report).expect("the report's keys are text") + "\n";
    send(module, "the placement", text.as_bytes(), destination)
}

fn gather(module: &Module<'_>, launches: &[Launched<'_>], options: &Options) -> Placement<LayerId> {
    let mut entries: HashMap<_, Vec<Kernel>> = HashMap::new();
    for (Launched { image, .. }, stems) in launches.iter().zip(kernels::stems(launches, &options.linking)) {
        for (kernel, file) in image.kernels.iter().zip(stems) {
            let (itcm_bytes, dtcm_bytes) = (
                kernel.code_bytes(&image.memory) as u64,
                u64::from(kernel.dtcm_used) + kernel.stack.len() as u64,
            );
            entries.entry(kernel.id).or_default().push(Kernel { file, itcm_bytes, dtcm_bytes });
        }
    }
    let mut dispatches = Vec::new();
    for op in program(module) {
        dispatches.extend(Record::read_all(op).into_iter().map(|record| Placed {
            function: op.ancestors().find_map(Operation::symbol_name),
            repeats: loops::repeats(op).and_then(|repeats| repeats.checked_mul(record.turns)),
            kernels: entries.remove(&Some(record.id)).unwrap_or_default(),
            ..record.placed
        }));
    }
    dispatches.sort_by_key(|entry| entry.id);
    let launches: HashMap<_, _> = launches.iter().map(|it| (it.launch, &it.image)).collect();
    // The bindings that have room in the arena are counted as tensors already.
    let beyond_bindings = |image: &&Image<_>| {
        let bound =
            image.bindings.iter().filter(|it| it.arena_offset.is_some()).map(|it| u64::from(it.bytes));
        u64::from(image.arena_bytes).saturating_sub(bound.sum())
    };
    let scratch = |op| launches.get(&op).map_or(0, beyond_bindings);
    Placement {
        threshold: options.threshold,
        itcm_bytes: options.target.memory.itcm.size.into(),
        dtcm_bytes: options.target.memory.dtcm.size.into(),
        peak_buffers: liveness::peak(module, &scratch),
        functions: signature::read(module),
        uncounted: uncounted::read(module),
        dispatches,
        ..Placement::default()
    }
}
