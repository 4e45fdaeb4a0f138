//! Moves the image ops of a program into public functions of their own, and fuses them as it does.
//!
//! An op joins the function of its users if they are all pointwise and all in that function. A window of a known
//! size becomes `padded`: its caller adds the margin, which lets the same function serve a whole image or a tile.

use std::collections::{HashMap, HashSet};

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Attribute, Block, Module, Operation, OperationBuilder, Type, Value};

use super::{CALL, FUNCTION, builtin_of, erase_unused_constants, functions, level};
use crate::dialect::pic::ops::BEGIN;
use crate::dialect::pic::{
    MAIN, PADDED, TILE, constant_of, image_op_name, is_image, is_pointwise, margin_of,
};
use crate::options::Options;
use crate::passes::{Pass, PassResult};

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "pic-outline",
        description: "Moves the image ops of a program into functions, fusing pointwise ones",
    },
    run,
};

/// Keeps the images of one function within what a dispatch can bind, and within the NPU's registers.
const MAX_FUSED_OPS: usize = 16;
const MAX_FUSED_IMAGES: usize = 4;

/// Beyond this, a tile would be mostly margin.
const MAX_MARGIN: usize = 32;

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    let Some(main) = module.operation().attribute(MAIN).and_then(Attribute::as_flat_symbol) else {
        return Ok(());
    };
    let mut names = Names { taken: module.symbols().into_keys().collect(), count: 0 };
    for function in functions(module) {
        let name = function.symbol_name().unwrap_or_default();
        // An exported function stays whole, and the program calls a copy.
        let function = if function.is_public() && name != main {
            let (copy, private) = (function.clone_before(function), names.fresh(&name));
            functions(module).into_iter().for_each(|caller| _ = caller.replace_symbol_uses(&name, &private));
            copy.set_attribute("sym_name", module.context().string(&private));
            copy.set_attribute("sym_visibility", module.context().string("private"));
            copy
        } else {
            function
        };
        for group in function.blocks().into_iter().flat_map(|block| groups(block, level(module) >= 2)) {
            let root = group[group.len() - 1];
            outline(module, function, &group, &names.fresh(&builtin_of(root)));
        }
        erase_unused_constants(module, function.walk());
    }
    Ok(())
}

struct Names {
    taken: HashSet<String>,
    count: usize,
}

impl Names {
    fn fresh(&mut self, stem: &str) -> String {
        loop {
            let name = format!("{stem}_{}", self.count);
            self.count += 1;
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}

fn has_small_window(op: Operation<'_>) -> bool {
    margin_of(op).is_some_and(|margin| margin.rows[0].max(margin.columns[0]) <= MAX_MARGIN)
}

fn is_local(op: Operation<'_>) -> bool {
    is_pointwise(op) || has_small_window(op)
}

/// The ops of each function, in their order. The last one's result is the function's.
fn groups(block: Block<'_>, fuses: bool) -> Vec<Vec<Operation<'_>>> {
    let mut groups: Vec<Vec<Operation>> = Vec::new();
    let mut group_of = HashMap::new();
    for op in block.operations().into_iter().rev() {
        // Work does not move from one event of the profile into another.
        if op.name() == BEGIN {
            group_of.clear();
        }
        if image_op_name(op).is_none() {
            continue;
        }
        let users = op.result().users();
        let joined = users.first().and_then(|user| group_of.get(user)).copied().filter(|&group: &usize| {
            fuses
                && is_local(op)
                && users.iter().all(|user| is_pointwise(*user) && group_of.get(user) == Some(&group))
                && fits(&[&groups[group][..], &[op]].concat())
        });
        let group = joined.unwrap_or(groups.len());
        groups.resize(groups.len().max(group + 1), Vec::new());
        groups[group].insert(0, op);
        group_of.insert(op, group);
    }
    groups.reverse();
    groups
}

fn fits(group: &[Operation<'_>]) -> bool {
    let images = inputs(group).into_iter().filter(|&(value, _)| is_image(value));
    group.len() <= MAX_FUSED_OPS && images.count() <= MAX_FUSED_IMAGES
}

/// A value from outside a group, and the window op that it is for. Each window has a margin of its own.
type Input<'m> = (Value<'m>, Option<Operation<'m>>);

fn input<'m>(op: Operation<'m>, value: Value<'m>) -> Input<'m> {
    (value, has_small_window(op).then_some(op))
}

fn inputs<'m>(group: &[Operation<'m>]) -> Vec<Input<'m>> {
    let is_outside =
        |value: Value| constant_of(value).is_none() && group.iter().all(|op| op.result() != value);
    let mut seen = HashSet::new();
    let operands = group.iter().flat_map(|&op| op.operands().into_iter().map(move |value| input(op, value)));
    operands.filter(|&input| is_outside(input.0) && seen.insert(input)).collect()
}

fn outline<'m>(module: &'m Module<'_>, caller: Operation<'m>, group: &[Operation<'m>], name: &str) {
    let (context, root, inputs) = (module.context(), group[group.len() - 1], inputs(group));
    let (location, result) = (root.location(), root.result());
    let values: Vec<_> = inputs.iter().map(|&(value, _)| value).collect();
    let types: Vec<Type> = values.iter().map(|value| value.ty()).collect();
    // A padded operand does not have the size of its type.
    let is_local =
        group.iter().all(|&op| is_local(op) && op.operands()[0].ty().dimensions()[..2] == [None; 2]);
    let function = OperationBuilder::new(FUNCTION, location)
        .attribute("sym_name", context.string(name))
        .attribute("function_type", context.function_type(&types, &[result.ty()]).to_attribute())
        .optional_attribute(TILE, module.operation().attribute(TILE).filter(|_| is_local))
        .region(&types)
        .insert_before(caller);

    let body = function.body().expect("it has a region");
    let arguments: HashMap<_, _> = inputs.into_iter().zip(body.arguments()).collect();
    let mut results = HashMap::new();
    for &op in group {
        let operand = |value: Value<'m>| match constant_of(value) {
            Some(constant) => {
                let builder =
                    OperationBuilder::new("arith.constant", op.location()).attribute("value", constant);
                builder.results(&[value.ty()]).append_to(body).result()
            }
            None => results.get(&value).copied().unwrap_or_else(|| arguments[&input(op, value)]),
        };
        let operands: Vec<_> = op.operands().into_iter().map(operand).collect();
        let copy = OperationBuilder::new(image_op_name(op).expect("it is an image op"), op.location())
            .operands(&operands)
            .results(&[op.result().ty()])
            .optional_attribute(PADDED, (is_local && has_small_window(op)).then(|| context.unit()));
        results.insert(op.result(), copy.append_to(body).result());
    }
    OperationBuilder::new("func.return", location).operands(&[results[&result]]).append_to(body);

    let call = OperationBuilder::new(CALL, location).attribute("callee", context.symbol(name, None));
    result.replace_uses_with(call.operands(&values).results(&[result.ty()]).insert_before(root).result());
    group.iter().rev().for_each(|&op| module.erase(op));
}
