//! Makes all functions private but the one to export. IREE then drops them, so that none shares its state.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::interface::Interface;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-choose-function",
        description: "Leaves one function public, if --coralnpu-export-to asks for firmware",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    let Some(export) = &options.export else { return Ok(()) };
    let mut public = module.operation().children();
    public
        .retain(|op| matches!(op.name(), "func.func" | "util.func") && op.is_public() && op.body().is_some());
    let names =
        |&function: &Operation<'m>| function.symbol_name().into_iter().chain(Interface::of(function).aliases);
    let called = |name: &str| {
        let exact = public.iter().find(|it| it.symbol_name().is_some_and(|it| it == name));
        exact.or_else(|| public.iter().find(|it| names(it).any(|it| it == name)))
    };
    let chosen = match (&export.function, &public[..]) {
        (Some(name), _) => called(name),
        (None, [only]) => Some(only),
        (None, _) => called("main"),
    };
    let Some(chosen) = chosen else {
        let names = public.iter().flat_map(names).collect::<Vec<_>>().join(", ");
        return Err(module.context().unknown_location().error(match &export.function {
            _ if public.is_empty() => "there is no public function to export".into(),
            Some(name) => format!("there is no function {name:?} to export; the public ones are {names}"),
            None => format!("name one of {names} to export, with --function or --coralnpu-export-function"),
        }));
    };
    for other in public.iter().filter(|&other| other != chosen) {
        other.set_attribute("sym_visibility", module.context().string("private"));
    }
    Ok(())
}
