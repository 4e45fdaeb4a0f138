//! The arguments of a module's public functions, as a caller passes them.

use std::collections::HashMap;

use coralnpu_mlir::{Module, Operation, Value};
use coralnpu_placement::record::Function;

use super::site::is_public;

/// Calls are followed this deep.
const MAX_CALLS: usize = 4;

pub fn read<'m>(module: &'m Module<'_>) -> Vec<Function> {
    let symbols = module.symbols();
    let describe = |function: Operation<'m>| {
        if function.name() != "util.func" || !is_public(function) {
            return None;
        }
        let ty = |argument: Value<'m>| {
            imported_type(argument, &symbols, MAX_CALLS).unwrap_or(argument.ty().to_string())
        };
        let inputs = function.blocks().first()?.arguments().into_iter().map(ty).collect();
        Some(Function { name: function.symbol_name()?, inputs })
    };
    module.operation().children().into_iter().filter_map(describe).collect()
}

fn imported_type<'m>(
    buffer: Value<'m>,
    symbols: &HashMap<String, Operation<'m>>,
    calls: usize,
) -> Option<String> {
    buffer.users().into_iter().find_map(|user| match user.name() {
        "hal.tensor.import" => Some(user.attribute("target_encoding")?.as_type()?.to_string()),
        "util.call" => {
            let callee = symbols.get(&user.attribute("callee")?.as_flat_symbol()?)?;
            let position = user.operands().iter().position(|&operand| operand == buffer)?;
            let argument = *callee.blocks().first()?.arguments().get(position)?;
            imported_type(argument, symbols, calls.checked_sub(1)?)
        }
        _ => None,
    })
}
