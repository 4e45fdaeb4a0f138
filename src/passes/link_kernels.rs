//! With `--coralnpu-link-executables`, gives every kernel a place of its own in one program.

use coralnpu_mlir::Module;
use coralnpu_mlir::pass::PassName;

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::launches::{self, Launched};

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-link-kernels",
        description: "Lays all kernels side by side in ITCM, if --coralnpu-link-executables asks for it",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    if !options.linking.together {
        return Ok(());
    }
    let mut launches = launches::all(module)?;
    let Some(location) = launches.last().map(|it| it.launch.location()) else { return Ok(()) };
    let mut kernels: Vec<_> = launches.iter_mut().flat_map(|it| &mut it.image.kernels).collect();
    let bytes = coralnpu_link::join(&mut kernels, options.target.memory.itcm.size).map_err(|error| {
        let advice =
            "without that flag each is loaded in turn, and --coralnpu-max-loop-unrolling makes them smaller";
        location.error(format!("--coralnpu-link-executables cannot make one program: {error}; {advice}"))
    })?;
    options.trace(format_args!("{} kernels make one program of {bytes} bytes", kernels.len()));

    for Launched { holder, image, .. } in launches {
        let bytes =
            image.to_bytes().map_err(|error| location.error(format!("invalid linked kernel: {error}")))?;
        holder.set_attribute("image", module.context().bytes(&bytes));
    }
    Ok(())
}
