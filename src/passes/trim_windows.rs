//! Slices off what a window that has only one position leaves unread, as a stride may make it.
//!
//! IREE drops the loop over the positions, and then finds the input larger than the window, which is an error.

use coralnpu_graph::AffineExpr;
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Value};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::dispatch::linear_map;
use crate::read::linalg::Linalg;
use crate::read::site::program;
use crate::scalars::Before;
use crate::tensors::Dim;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-trim-windows",
        description: "Slices off the input that a convolution or pool with one position does not read",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    for linalg in program(module).into_iter().filter_map(Linalg::new) {
        for (position, (&input, &map)) in linalg.inputs.iter().zip(&linalg.maps).enumerate() {
            let (shape, Ok(subscripts)) = (input.ty().dimensions(), linear_map(map)) else { continue };
            let read = |(subscript, size): (_, &Option<usize>)| {
                size.map(|size| only_loop_extent(&linalg, subscript).unwrap_or(size))
            };
            let sizes: Vec<_> = subscripts.iter().zip(&shape).map(read).collect();
            if sizes != shape {
                linalg.op.set_operand(position, corner(Before(linalg.op), input, &sizes));
            }
        }
    }
    Ok(())
}

/// The extent of the loop that the subscript equals once loops of one step are gone, if there is one.
fn only_loop_extent(linalg: &Linalg<'_>, subscript: &AffineExpr) -> Option<usize> {
    let terms =
        subscript.coefficients.iter().enumerate().map(|(index, &factor)| (factor, linalg.extent(index)));
    match terms.filter(|&(factor, extent)| factor != 0 && extent != Some(1)).collect::<Vec<_>>()[..] {
        [(1, extent)] if subscript.constant == 0 => extent,
        _ => None,
    }
}

/// The start of a tensor, and all of it along each axis that has no size.
fn corner<'m>(before: Before<'m>, tensor: Value<'m>, sizes: &[Option<usize>]) -> Value<'m> {
    let extent = |(size, whole): (&Option<usize>, _)| size.map_or(whole, |size| Dim::Static(size as i64));
    let shape: Vec<_> = sizes.iter().zip(before.shape(tensor)).map(extent).collect();
    before.slice(tensor, &vec![Dim::Static(0); shape.len()], &shape)
}
