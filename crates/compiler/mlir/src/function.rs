//! The signatures of functions.

use crate::{Attribute, Operation, Type};

const FUNCTION_TYPE: &str = "function_type";

impl<'m> Operation<'m> {
    /// The types that a function returns; other operations have none.
    pub fn returned_types(self) -> Vec<Type<'m>> {
        self.attribute(FUNCTION_TYPE)
            .and_then(Attribute::as_type)
            .map(Type::function_results)
            .unwrap_or_default()
    }

    /// Makes a function with a body take the arguments that its body has now, and return `results`.
    pub fn set_signature(self, results: &[Type<'m>]) {
        let arguments = self.body().expect("the function has a body").arguments();
        let inputs: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        self.set_attribute(FUNCTION_TYPE, self.context().function_type(&inputs, results).to_attribute());
    }
}
