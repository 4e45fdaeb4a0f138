//! Lowers image ops to `linalg` on tensors, in integer arithmetic.
//!
//! An image is treated as rows of bytes, whatever their channel, so that vectors are long and dense. Alpha is computed
//! like a colour, and is then put back through a mask.

mod builder;
mod formula;
mod geometry;
mod pointwise;
mod slide;
mod window;

use std::collections::HashMap;

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation, Type, Value};

use self::builder::{Builder, Tensor};
use self::formula::{Formula, Formulas, Read};
use super::{erase_unused_constants, ops_of_users};
use crate::dialect::pic::ops::*;
use crate::dialect::pic::{filter_of, image_op_name, integer_of, is_pointwise};
use crate::options::Options;
use crate::passes::{Pass, PassResult};
use crate::scalars::Before;
use crate::tensors::Dim;

pub static PASS: Pass = Pass {
    name: PassName { argument: "pic-lower", description: "Lowers image ops to linalg on tensors" },
    run,
};

const CHANNELS: Dim = Dim::Static(4);

/// What has no meaning outside a program. A lowered op checks the sizes of its operands itself.
const DROPPED: [&str; 6] = [BEGIN, END, SIZE_OF, TURN, CHECK_SIZES, CHECK_CROP];

/// An image that has yet to be stored.
#[derive(Clone, Copy)]
struct Pixels<'m> {
    height: Dim<'m>,
    width: Dim<'m>,
    byte: Formula,
    /// All ones in the alpha bytes, if some op has needed it.
    alpha_mask: Option<Formula>,
}

struct Lowering<'m> {
    at: Builder<'m>,
    formulas: Formulas<'m>,
    /// The results of the block's ops, for its pointwise ops to go on from.
    pending: HashMap<Value<'m>, Pixels<'m>>,
}

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    let ops = ops_of_users(module);
    let ours: Vec<_> = ops.iter().copied().filter(|op| op.name().starts_with("pic.")).collect();
    let is_lowered = |op: Operation| image_op_name(op).is_some() && filter_of(op).is_none();
    if let Some(op) = ours.iter().find(|&&op| !is_lowered(op) && !DROPPED.contains(&op.name())) {
        let cause = match filter_of(*op) {
            Some(_) => "it must first become a convolution",
            None => "it can only be in the private functions or the `pic.main` of a program",
        };
        return Err(op.location().error(format!("'{}' cannot be lowered: {cause}", op.name())));
    }

    let images: Vec<_> = ours.iter().copied().filter(|&op| is_lowered(op)).collect();
    for block in images.chunk_by(|a, b| a.block() == b.block()) {
        let at = Builder(Before(block[0]));
        let mut lowering = Lowering { at, formulas: Formulas::default(), pending: HashMap::new() };
        block.iter().for_each(|&op| lowering.lower(op, block));
    }
    for &op in ours.iter().rev() {
        if !op.is_unused() {
            return Err(op
                .location()
                .error(format!("'{}' cannot be lowered: its result is in use", op.name())));
        }
        module.erase(op);
    }
    erase_unused_constants(module, ops);
    Ok(())
}

impl<'m> Lowering<'m> {
    /// `neighbours` are the ops that are lowered with it.
    fn lower(&mut self, op: Operation<'m>, neighbours: &[Operation<'m>]) {
        self.at = Builder(Before(op));
        let pixels = match op.name() {
            ROTATE | CROP => {
                let moved = if op.name() == ROTATE { geometry::rotate } else { geometry::crop };
                self.replace(op, &moved(self.at, op));
                return;
            }
            CONVOLUTION => self.convolution(op),
            DILATE | ERODE => self.morphology(op),
            _ => self.pointwise(op),
        };
        let goes_on = |user: &Operation| is_pointwise(*user) && neighbours.contains(user);
        if op.result().users().iter().all(|user| goes_on(user) || DROPPED.contains(&user.name())) {
            self.pending.insert(op.result(), pixels);
            return;
        }
        let rows = self.formulas.store(self.at, pixels.byte, &self.plane_shape(pixels.height, pixels.width));
        let image = self.at.view(&rows, rows.element(), &[pixels.height, pixels.width, CHANNELS]);
        // Its pointwise users compute it again: IREE cannot fuse two loops that each have a schedule.
        self.pending.insert(self.replace(op, &image), pixels);
    }

    /// Gives the value that now stands for the op's result.
    fn replace(&self, op: Operation<'m>, image: &Tensor<'m>) -> Value<'m> {
        let (ty, value) = (op.result().ty(), image.value);
        let value = if value.ty() == ty { value } else { self.at.op("tensor.cast", &[value], ty) };
        op.result().replace_uses_with(value);
        value
    }

    fn integer_type(&self, bits: u32) -> Type<'m> {
        self.at.context().integer_type(bits)
    }

    fn plane_shape(&self, height: Dim<'m>, width: Dim<'m>) -> [Dim<'m>; 2] {
        [height, self.at.mul(width, CHANNELS)]
    }

    /// An image's rows of bytes, and its height and width.
    fn plane(&self, image: Value<'m>) -> (Tensor<'m>, [Dim<'m>; 2]) {
        let image = self.at.tensor(image);
        let (height, width) = (image.shape[0], image.shape[1]);
        (self.at.view(&image, image.element(), &self.plane_shape(height, width)), [height, width])
    }

    fn pixels(&mut self, image: Value<'m>) -> Pixels<'m> {
        if let Some(&pixels) = self.pending.get(&image) {
            return pixels;
        }
        let (plane, [height, width]) = self.plane(image);
        let pixels =
            Pixels { height, width, byte: self.formulas.read(plane.value, Read::Same), alpha_mask: None };
        *self.pending.entry(image).or_insert(pixels)
    }

    /// The image with new colours, and the alpha that it had.
    fn recoloured(&mut self, image: Pixels<'m>, colour: Formula) -> Pixels<'m> {
        let mask = image.alpha_mask.unwrap_or_else(|| self.alpha_mask(image.width));
        let changed = self.formulas.binary("arith.xori", colour, image.byte);
        let undone = self.formulas.binary("arith.andi", changed, mask);
        Pixels { byte: self.formulas.binary("arith.xori", colour, undone), alpha_mask: Some(mask), ..image }
    }

    fn alpha_mask(&mut self, width: Dim<'m>) -> Formula {
        const PIXEL: [u8; 4] = [0, 0, 0, u8::MAX];
        let (at, byte) = (self.at, self.integer_type(8));
        let shape = [at.mul(width, CHANNELS)];
        let row = match width {
            Dim::Static(width) => at.constant(byte, &shape, &PIXEL.repeat(width as usize)),
            Dim::Dynamic(_) => {
                let pixel = at.number(i32::from_le_bytes(PIXEL).into(), self.integer_type(32));
                at.view(&at.splat(pixel, &[width]), byte, &shape).value
            }
        };
        self.formulas.read(row, Read::Column)
    }
}

/// An `i32` operand as an index.
fn dim_of<'m>(at: Builder<'m>, integer: Value<'m>) -> Dim<'m> {
    let computed = || Dim::Dynamic(at.op("arith.index_cast", &[integer], at.context().index_type()));
    integer_of(integer).map_or_else(computed, Dim::Static)
}
