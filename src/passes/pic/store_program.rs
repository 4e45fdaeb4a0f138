//! Replaces the functions of a program, but for its image functions, by data in an attribute of the module.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation};
use coralnpu_pic::program;

use super::reader::{Reader, takes_storage};
use super::{FUNCTION, functions};
use crate::dialect::pic::{LEVEL, MAIN, TILE};
use crate::options::Options;
use crate::passes::keep_unsigned_results::REFLECTION;
use crate::passes::{Pass, PassResult};
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "pic-store-program",
        description: "Stores a program's control flow, input and output as data in the module",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    let (top, context) = (module.operation(), module.context());
    let Some(main) = top.attribute(MAIN) else { return Ok(()) };
    let main = main.as_flat_symbol().and_then(|name| module.symbols().remove(&name));
    let main = main.filter(|main| main.body().is_some_and(|body| body.arguments().is_empty()));
    let main =
        main.ok_or_else(|| top.location().error(format!("'{MAIN}' must name a function with no arguments")))?;

    let mut reader = Reader::new(module);
    let json = context.string(&reader.program(main)?.to_json());
    top.set_attribute(
        REFLECTION,
        context.dictionary_with(top.attribute(REFLECTION), program::ATTRIBUTE, json),
    );
    [MAIN, LEVEL, TILE].into_iter().for_each(|name| top.remove_attribute(name));

    let hosted: Vec<_> = functions(module).into_iter().filter(|&it| it == main || !it.is_public()).collect();
    // The image functions of a function that is never called would only take time to compile.
    let callees = hosted.iter().flat_map(|function| function.walk()).filter_map(|op| reader.callee(op));
    let unused: Vec<_> = callees.filter(|it| !hosted.contains(it) && !reader.applies(*it)).collect();
    insert_stand_in(main);
    for function in hosted.into_iter().chain(unused) {
        if function.block().is_some() {
            module.erase(function);
        }
    }
    for function in functions(module) {
        if reader.applies(function) && takes_storage(function) {
            add_storage(function);
        }
    }
    Ok(())
}

/// Adds an argument for the buffer that the result is written to.
fn add_storage(function: Operation<'_>) {
    let (context, body) = (function.context(), function.body().expect("it was called"));
    let mut attributes = vec![context.dictionary(&[]); body.arguments().len()];
    attributes.push(context.dictionary(&[("iree.abi.output", context.index(0))]));
    body.add_argument(context.parse_type("!hal.buffer").expect("IREE has the type"), function.location());
    function.set_signature(&function.returned_types());
    function.set_attribute("arg_attrs", context.array(attributes));
}

/// A `main` that tells the user of a stock runtime what to do. IREE also refuses a module with no function.
fn insert_stand_in(main: Operation<'_>) {
    let (context, before) = (main.context(), Before(main));
    let function = before
        .start(FUNCTION)
        .optional_attribute("sym_name", main.attribute("sym_name"))
        .attribute("function_type", context.function_type(&[], &[]).to_attribute())
        .region(&[])
        .insert_before(main);
    let body = Before(before.start("func.return").append_to(function.body().expect("it has a region")));
    let never = body.constant(context.bool(false), context.integer_type(1));
    body.assert(never, "this module is an image program, which `coralnpu run` runs");
}
