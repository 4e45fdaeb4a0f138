//! Which dispatch each run of a kernel belongs to.

use std::collections::HashMap;

use coralnpu_placement::record::{Device, Placed, Placement};
use coralnpu_stats::Record;
use coralnpu_stats::record::{Dispatch, LayerId};

/// For each record, the position of its dispatch.
///
/// It adds a dispatch for each kernel that has none: one that only copies, or one of a module that was compiled
/// earlier. Modules of container versions 1 and 2 have no ids, so there the names tell kernels apart.
pub fn owners(placement: &mut Placement, records: &[Record]) -> Vec<usize> {
    let known: HashMap<_, _> =
        placement.dispatches.iter().enumerate().map(|(index, placed)| (placed.id, index)).collect();
    let mut added = HashMap::new();
    let mut owner = |record: &Record| {
        let Dispatch { id, executable, name, layer, .. } = record.dispatch.clone();
        let add = |(id, executable, name, layer): &(Option<LayerId>, String, String, String)| {
            placement.dispatches.push(Placed {
                id: *id,
                executable: executable.clone(),
                name: name.clone(),
                layer: layer.clone(),
                device: Device::Npu,
                codegen: Some(record.codegen.clone()),
                ..Placed::default()
            });
            placement.dispatches.len() - 1
        };
        let found = known.get(&id).filter(|_| id.is_some()).copied();
        found.unwrap_or_else(|| *added.entry((id, executable, name, layer)).or_insert_with_key(add))
    };
    records.iter().map(&mut owner).collect()
}
