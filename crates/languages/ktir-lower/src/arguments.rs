//! The way into the compiled function and out of it.

use coralnpu_ktir::ir::{Binding, Dtype};
use coralnpu_ktir::ops::Scalar;
use coralnpu_mlir_text::{DYNAMIC, Type};

use crate::builder::Ssa;
use crate::value::Value;
use crate::{Lowering, Parameter, Slot};

impl Lowering<'_> {
    /// Makes the arguments. A pointer is 0, as each address counts from the start of its own array.
    pub(crate) fn enter(&mut self, parameters: &[Parameter]) -> Vec<Option<Ssa>> {
        let function = self.function;
        let mut arguments = Vec::new();
        for (index, &argument) in function.body.arguments.iter().enumerate() {
            let element = function.ty(argument).element();
            let (passed, value) = match (&parameters[index], &function.bindings[index]) {
                (Parameter::Array { extents, element: stored, .. }, _) => {
                    let shape: Vec<_> = extents.iter().map(|extent| extent.unwrap_or(DYNAMIC)).collect();
                    let tensor = self.out.argument(Type::tensor(&shape, *stored));
                    self.arrays[index] = Some(self.out.flatten_argument(&tensor));
                    (Some(tensor), Value { element, ..Value::index(0) })
                }
                (_, Some(Binding::Scalar(value))) => (None, Value::known(value.clone(), element)),
                _ => {
                    // The host's calls pass no 16-bit floats, no `index` and no narrow integers.
                    let (wide, narrow) = match element {
                        Dtype::Index => (Dtype::I64, "arith.index_cast"),
                        Dtype::I64 => (element, ""),
                        _ if element.is_float() => (Dtype::F32, "arith.truncf"),
                        _ => (Dtype::I32, "arith.trunci"),
                    };
                    let scalar = self.out.argument(Type::scalar(wide));
                    let mut value = Value::host(scalar.clone());
                    if wide != element {
                        value = self.elementwise(Scalar::named(narrow), &[&value], element).unwrap_or(value);
                    }
                    (Some(scalar), value)
                }
            };
            self.slots[argument] = Slot::Data(value);
            arguments.push(passed);
        }
        arguments
    }

    pub(crate) fn leave(&mut self, parameters: &[Parameter], arguments: &[Option<Ssa>]) -> Vec<Ssa> {
        let mut results = Vec::new();
        for ((parameter, argument), array) in parameters.iter().zip(arguments).zip(&self.arrays) {
            if let (Parameter::Array { is_written: true, .. }, Some(argument), Some(array)) =
                (parameter, argument, array)
            {
                results.push(self.out.shape_like(array, argument));
            }
        }
        results
    }
}
