//! Keeps the folder of the user's file out of a module, whose bytes then do not depend on where it was compiled.
//!
//! It runs after the reports, which give whole paths.

use std::path::Path;

use coralnpu_flags::private;
use coralnpu_mlir::Module;
use coralnpu_mlir::pass::PassName;

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::launches::{self, Launched};

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-forget-folder",
        description: "Leaves only the name of the command's file in locations and kernels",
    },
    run,
};

/// The file's path and its name, if the command asks for this.
fn path_and_name() -> Option<(String, String)> {
    let path = private::read(private::STORED)?;
    let name = Path::new(&path).file_name()?.to_string_lossy().into_owned();
    (name != path).then_some((path, name))
}

/// What a module may hold for `file`.
pub fn stored_name(file: String) -> String {
    path_and_name().filter(|(path, _)| *path == file).map_or(file, |(_, name)| name)
}

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    let Some((path, name)) = path_and_name() else { return Ok(()) };
    module.operation().rename_file(&path, &name);
    for Launched { holder, mut image, .. } in launches::all(module)? {
        let mut is_changed = false;
        // A layer that has no name goes by its place.
        for kernel in &mut image.kernels {
            if let Some(place) = kernel.layer.strip_prefix(&path).filter(|rest| rest.starts_with(':')) {
                (kernel.layer, is_changed) = (format!("{name}{place}"), true);
            }
        }
        if is_changed {
            let bytes = image
                .to_bytes()
                .map_err(|error| holder.location().error(format!("invalid kernel: {error}")))?;
            holder.set_attribute("image", module.context().bytes(&bytes));
        }
    }
    Ok(())
}
