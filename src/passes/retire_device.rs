//! Removes the marker device and the plugin's attributes, which leaves an ordinary module for one host device.

use coralnpu_mlir::Module;
use coralnpu_mlir::pass::PassName;

use super::{Pass, PassResult};
use crate::devices::{self, DeviceGlobal, DeviceTarget};
use crate::options::Options;
use crate::read::site::program;
use crate::record;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-retire-device",
        description: "Replaces the coralnpu device by the host that runs its stubs",
    },
    run,
};

const DEFAULT_AFFINITY: &str = "stream.affinity.default";

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    module.operation().remove_attribute(devices::ATTRIBUTE);
    program(module).into_iter().for_each(|op| op.remove_attribute(record::ATTRIBUTE));

    let globals = DeviceGlobal::all(module);
    let can_be_host = |global: &&DeviceGlobal| global.targets.iter().any(|target| !target.is_npu());
    let mut host = globals.iter().find(can_be_host).map(|global| &global.name);
    for global in globals.iter().filter(|global| global.targets.iter().any(DeviceTarget::is_npu)) {
        let others: Vec<_> = global.targets.iter().filter(|target| !target.is_npu()).collect();
        match host {
            _ if !others.is_empty() => global.set_targets(&others),
            None => {
                global.set_targets(&[&global.targets[0].stub_host()]);
                host = Some(&global.name);
            }
            Some(host) => {
                if !move_uses(module, global, host) {
                    return Err(global
                        .op
                        .location()
                        .error("cannot move the uses of the coralnpu device to the host"));
                }
                module.erase(global.op);
            }
        }
    }
    Ok(())
}

fn move_uses<'m>(module: &'m Module<'_>, npu: &DeviceGlobal<'m>, host: &str) -> bool {
    // IREE replaces uses inside an operation only, so the module's default device is lent to the global.
    let root = module.operation();
    if let Some(default) = root.attribute(DEFAULT_AFFINITY) {
        npu.op.set_attribute(DEFAULT_AFFINITY, default);
    }
    let moved = root.replace_symbol_uses(&npu.name, host);
    if let Some(default) = npu.op.attribute(DEFAULT_AFFINITY) {
        root.set_attribute(DEFAULT_AFFINITY, default);
    }
    moved
}
