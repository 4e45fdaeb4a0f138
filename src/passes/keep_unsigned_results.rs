//! Keeps unsigned results unsigned for the caller, although IREE's input conversion makes all integers signless.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Attribute, Dtype, Module, Operation, Type};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::site::public_functions;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-keep-unsigned-results",
        description: "Records the unsigned result types of public functions",
    },
    run,
};

/// The type that IREE gives the buffer of a result.
const ENCODING: &str = "iree.abi.encoding";

/// IREE copies the entries of this dictionary into the compiled module.
pub const REFLECTION: &str = "iree.reflection";

/// Reflection attributes with a character for each value: `i` if it is signed, `u` if unsigned, and else `-`.
pub const ARGUMENT_SIGNS: &str = "coralnpu.argument_signs";
pub const RESULT_SIGNS: &str = "coralnpu.result_signs";

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    let is_tflite = module.operation().attribute("tfl.schema_version").is_some();
    for function in public_functions(module) {
        record(function);
        if is_tflite || function.attribute("torch.onnx_meta.opset_version").is_some() {
            reflect_signs(function);
        } else {
            reflect_unsigned_arguments(function);
        }
    }
    Ok(())
}

/// In a TFLite or ONNX model an integer that is not unsigned is signed, whereas MLIR's own can be either.
fn reflect_signs(function: Operation<'_>) -> Option<()> {
    let context = function.context();
    let arguments = function.body()?.arguments().into_iter().map(|it| it.ty()).collect();
    let mut reflection = function.attribute(REFLECTION);
    for (name, types) in [(ARGUMENT_SIGNS, arguments), (RESULT_SIGNS, function.returned_types())] {
        let signs: String = types.into_iter().map(sign).collect();
        reflection = Some(context.dictionary_with(reflection, name, context.string(&signs)));
    }
    function.set_attribute(REFLECTION, reflection?);
    Some(())
}

/// So that a caller who passes signed integers can be told.
fn reflect_unsigned_arguments(function: Operation<'_>) -> Option<()> {
    let (context, arguments) = (function.context(), function.body()?.arguments());
    let signs: String = arguments.iter().map(|it| if is_unsigned(it.ty()) { 'u' } else { '-' }).collect();
    signs.contains('u').then(|| {
        let reflection = function.attribute(REFLECTION);
        function.set_attribute(
            REFLECTION,
            context.dictionary_with(reflection, ARGUMENT_SIGNS, context.string(&signs)),
        );
    })
}

fn sign(ty: Type<'_>) -> char {
    if !ty.is_tensor() {
        // The C API cannot look into a `!torch.vtensor<[4],ui8>`.
        let text = ty.to_string();
        return [(",ui", 'u'), (",si", 'i')].iter().find(|it| text.contains(it.0)).map_or('-', |it| it.1);
    }
    match ty.element().scalar() {
        Some(Dtype::Unsigned(_)) => 'u',
        Some(Dtype::Integer(2..)) => 'i',
        _ => '-',
    }
}

/// Gives each unsigned result its own type as its encoding, unless it has one.
fn record(function: Operation<'_>) {
    let (context, results) = (function.context(), function.returned_types());
    if !results.iter().copied().any(is_unsigned) {
        return;
    }
    let existing = function.attribute("res_attrs").and_then(Attribute::as_array).unwrap_or_default();
    let dictionaries = results.into_iter().enumerate().map(|(index, ty)| {
        let attributes = existing.get(index).copied().unwrap_or_else(|| context.dictionary(&[]));
        if is_unsigned(ty) && attributes.get(ENCODING).is_none() {
            context.dictionary_with(Some(attributes), ENCODING, ty.to_attribute())
        } else {
            attributes
        }
    });
    function.set_attribute("res_attrs", context.array(dictionaries));
}

fn is_unsigned(ty: Type<'_>) -> bool {
    ty.is_tensor() && matches!(ty.element().scalar(), Some(Dtype::Unsigned(_)))
}
