//! The affinity profile. Dispatches are counted while their devices are known, and fills and copies much later.

use coralnpu_inspect::report::affinity::{Group, Profile};
use coralnpu_mlir::{Attribute, Module, Operation};
use coralnpu_placement::Device;
use serde::{Deserialize, Serialize};

use super::send;
use super::source::{Source, Sources};
use crate::devices::{DeviceGlobal, Devices};
use crate::options::{Destination, ProfileFormat, Request};
use crate::read::site::program;
use crate::record::Record;

/// The module attribute that holds [`Begun`] as JSON.
const ATTRIBUTE: &str = "coralnpu.affinity_profile";

const NPU: &str = "coralnpu";
const HOST: &str = "local";

#[derive(Serialize, Deserialize)]
struct Begun {
    groups: Vec<(String, Group)>,
    /// The device of everything but NPU dispatches: the host, unless the NPU stands alone.
    default_device: String,
}

pub fn begin(module: &Module<'_>) {
    let default_device = match Devices::read(module) {
        Some(devices) => if devices.has_host { HOST } else { NPU }.to_owned(),
        None => {
            let globals = DeviceGlobal::all(module);
            let target = globals.iter().flat_map(|global| &global.targets).next();
            target.and_then(|target| target.0.split('"').nth(1)).unwrap_or("Default").to_owned()
        }
    };
    let sources = Sources::new(module);
    let mut dispatches = Vec::new();
    for op in program(module) {
        let records = Record::read_all(op);
        if records.is_empty() && op.name() == "flow.dispatch" {
            dispatches.push((u32::MAX, &*default_device, callee(op, &sources)));
        }
        dispatches.extend(records.into_iter().map(|record| {
            let device = if record.device == Device::Npu { NPU } else { HOST };
            (record.id.0, device, sources.find(&record.executable, &record.name))
        }));
    }
    // A launch stands where the last of its dispatches did.
    dispatches.sort_by_key(|&(index, ..)| index);
    let mut profile = Profile::default();
    for (_, device, source) in dispatches {
        profile.group(device).add_dispatch(source.and_then(Source::size));
    }
    let text = serde_json::to_string(&Begun { groups: profile.affinities, default_device });
    module.operation().set_attribute(ATTRIBUTE, module.context().string(&text.expect("it has no map")));
}

fn callee<'m>(dispatch: Operation<'m>, sources: &Sources<'m>) -> Option<Source<'m>> {
    let path = dispatch.attribute("entry_points")?.as_array()?.first()?.as_symbol()?;
    sources.find(path.first()?, path.last()?)
}

pub fn finish(module: &Module<'_>, request: &Request<ProfileFormat>) {
    let text = module.operation().attribute(ATTRIBUTE).and_then(Attribute::as_string);
    let Some(begun) = text.and_then(|text| serde_json::from_str::<Begun>(&text).ok()) else { return };
    module.operation().remove_attribute(ATTRIBUTE);

    let mut profile = Profile { affinities: begun.groups };
    // The `flow` ops are still there only if the compilation stops before the `stream` phase.
    for op in program(module) {
        match op.name() {
            "stream.cmd.fill" | "flow.tensor.splat" => profile.group(&begun.default_device).fill_count += 1,
            "stream.cmd.copy" | "flow.tensor.clone" | "flow.tensor.slice" | "flow.tensor.update" => {
                profile.group(&begun.default_device).copy_count += 1
            }
            _ => {}
        }
    }
    let text = match request.format {
        ProfileFormat::Common(format) => format.render(&profile),
        ProfileFormat::Csv => profile.to_csv(),
    };
    // As in Google's compiler, the compilation goes on.
    for destination in [&request.destination, &Destination::StandardError] {
        match send(module, "the affinity profile", text.as_bytes(), destination) {
            Ok(()) => break,
            Err(error) => error.emit(),
        }
    }
}
