//! With `--coralnpu-export-to`, writes the module's function as firmware.

use std::fs;
use std::io::{self, Write};

use coralnpu_firmware::{Export, Firmware, folder};
use coralnpu_mlir::Module;
use coralnpu_mlir::pass::PassName;

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::whole::Whole;
use crate::reports::write_into;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-export",
        description: "Writes a function that is one launch as firmware, if --coralnpu-export-to asks for it",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    let Some(export) = &options.export else { return Ok(()) };
    let Whole { image, inputs, outputs, state } = Whole::read(module)?;
    let firmware = Firmware { name: &export.name, image: &image, inputs, outputs, state: &state };
    let fail = |error| module.context().unknown_location().error(format!("cannot export: {error}"));
    let Export { files, left_out } = firmware.export(export.form).map_err(fail)?;
    let stale = folder::make_way(&export.directory, &export.name, &files).map_err(fail)?;
    write_into(module, "the firmware", &export.directory, &files)?;
    stale.into_iter().for_each(|path| _ = fs::remove_file(path));
    if let Some(cause) = left_out {
        // A diagnostic would need a place in the model, which is not at fault.
        _ = writeln!(
            io::stderr(),
            "coralnpu: note: there is no {}.elf: {cause}; a host MCU can drive it",
            export.name
        );
    }
    Ok(())
}
