//! Which dispatch each run of a kernel belongs to.

use std::collections::HashMap;

use coralnpu_placement::record::{Device, Placed, Placement};
use coralnpu_stats::Record;
use coralnpu_stats::record::Dispatch;

/// For each record, the position of its dispatch.
///
/// It adds a dispatch for each kernel that has none: one that only copies, or one of a module that was compiled
/// earlier. Modules of container versions 1 and 2 have no ids, so there the names tell kernels apart.
pub fn owners(placement: &mut Placement, records: &[Record]) -> Vec<usize> {
    let known: HashMap<_, _> =
        placement.dispatches.iter().enumerate().map(|(index, placed)| (placed.id, index)).collect();
    let mut added = HashMap::new();
    // A cascade prepares its later layers first, so the order of the runs is not the model's.
    let mut in_order: Vec<_> = records.iter().enumerate().collect();
    in_order.sort_by_key(|(_, record)| (record.dispatch.id.is_none(), record.dispatch.id));
    let mut owners = vec![0; records.len()];
    for (run, record) in in_order {
        let Dispatch { id, executable, name, layer, .. } = &record.dispatch;
        if let Some(&owner) = known.get(id).filter(|_| id.is_some()) {
            owners[run] = owner;
            continue;
        }
        owners[run] = *added.entry((id, executable, name, layer)).or_insert_with(|| {
            placement.dispatches.push(Placed {
                id: *id,
                executable: executable.clone(),
                name: name.clone(),
                layer: layer.clone(),
                device: Device::Npu,
                ..Placed::default()
            });
            placement.dispatches.len() - 1
        });
        // Any layer may have vector kernels that fill its borders or fetch its weights.
        let codegen = &mut placement.dispatches[owners[run]].codegen;
        if matches!(codegen.as_deref(), None | Some("rvv")) {
            *codegen = Some(record.codegen.clone());
        }
    }
    owners
}
