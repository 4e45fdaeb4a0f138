//! Gives each image function that has a `pic.tile` the static shapes of one tile and its margins.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation};
use coralnpu_pic::program::{Argument, Margin};

use super::functions;
use super::reader::argument;
use crate::dialect::pic::{TILE, image_op_name};
use crate::options::Options;
use crate::passes::{Pass, PassResult};

pub static PASS: Pass = Pass {
    name: PassName { argument: "pic-tile", description: "Gives image functions the static shapes of a tile" },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    for function in functions(module) {
        let Some(tile) = function.attribute(TILE) else { continue };
        let Some(&[height @ 1..=4096, width @ 1..=4096]) = tile.as_integers().as_deref() else {
            return Err(function
                .location()
                .error(format!("'{TILE}' must be a height and a width from 1 to 4096")));
        };
        function.remove_attribute(TILE);
        fix_shapes(function, [height as usize, width as usize]);
    }
    Ok(())
}

fn fix_shapes(function: Operation<'_>, [height, width]: [usize; 2]) {
    let (context, Some(body)) = (function.context(), function.body()) else { return };
    let tile = |Margin { rows, columns, .. }| {
        context.integer_type(8).tensor_of(&[rows[0] + height + rows[1], columns[0] + width + columns[1], 4])
    };
    for value in body.arguments() {
        if let Argument::Image(margin) = argument(value) {
            value.set_type(tile(margin));
        }
    }
    let result = tile(Margin::default());
    function
        .children()
        .into_iter()
        .filter(|&op| image_op_name(op).is_some())
        .for_each(|op| op.result().set_type(result));
    function.set_signature(&[result]);
}
