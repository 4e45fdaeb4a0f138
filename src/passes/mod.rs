//! The passes, one a file. [`crate::pipeline`] puts them in order.

pub mod check_fit;
pub mod choose_function;
pub mod clamp_gathers;
pub mod compile;
pub mod copy_constant_starts;
pub mod erase_unused;
pub mod export;
pub mod export_unsigned;
pub mod extend_i48;
pub mod find_devices;
pub mod fix_batch;
pub mod fold_weights;
pub mod forget_folder;
pub mod guard_initializers;
pub mod isolate_slices;
pub mod keep_filled_loops;
pub mod keep_state;
pub mod keep_unsigned_results;
pub mod link_kernels;
pub mod list_ops;
pub mod lower_ktdp;
pub mod lower_launches;
pub mod mask_scatters;
pub mod name_source;
pub mod pic;
pub mod place;
pub mod profile_affinity;
pub mod promote_bf16;
pub mod refine_shapes;
pub mod repair_math;
pub mod report;
pub mod retire_device;
pub mod separate_starts;
pub mod shorten_erfc;
pub mod trim_windows;
pub mod unslice_gathers;

use std::sync::Arc;
use std::time::Instant;

use coralnpu_mlir::pass::{Body, PassList, PassName};
use coralnpu_mlir::{Diagnostic, Module};

use crate::options::{OptionError, Options};

pub type PassResult<'m> = Result<(), Diagnostic<'m>>;

pub struct Pass {
    pub name: PassName,
    pub run: for<'m> fn(&'m Module<'_>, &Options) -> PassResult<'m>,
}

impl Pass {
    /// Adds the pass to a compilation. When its turn comes, it runs if `is_wanted`.
    pub fn schedule(
        &'static self,
        list: PassList,
        options: &Result<Options, OptionError>,
        is_wanted: impl Fn(&Module<'_>) -> bool + Send + Sync + 'static,
    ) {
        let options = options.clone();
        let body = self.body(move || options.clone());
        list.push(&self.name, Arc::new(move |module| if is_wanted(module) { body(module) } else { Ok(()) }));
    }

    /// The pass with a source of options. `iree-opt` makes passes before it has parsed its flags.
    pub fn body(
        &self,
        options: impl Fn() -> Result<Options, OptionError> + Send + Sync + 'static,
    ) -> Arc<Body> {
        let (run, name) = (self.run, self.name.argument);
        Arc::new(move |module| match options() {
            Ok(options) => {
                let start = Instant::now();
                options.trace(format_args!("{name} starts"));
                run(module, &options)
                    .inspect(|()| options.trace(format_args!("{name} took {:.1?}", start.elapsed())))
            }
            Err(error) => Err(module.context().unknown_location().error(error.to_string())),
        })
    }
}
