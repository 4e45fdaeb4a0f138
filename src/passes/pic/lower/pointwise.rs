//! `brightness`, `invert`, `diff` and `blend`, in the narrowest lanes that hold them.

use coralnpu_mlir::{Operation, Value};

use super::formula::Formula;
use super::{Lowering, Pixels, dim_of};
use crate::dialect::pic::constant_of;
use crate::dialect::pic::ops::{BLEND, BRIGHTNESS, INVERT};
use crate::tensors::Dim;

/// A weight in 256ths puts a blend within half a level, and its sum within 16 bits.
const BLEND_SHIFT: i64 = 8;

impl<'m> Lowering<'m> {
    pub(super) fn pointwise(&mut self, op: Operation<'m>) -> Pixels<'m> {
        let (at, operands) = (self.at, op.operands());
        let image = self.pixels(operands[0]);
        let colour = match op.name() {
            INVERT => self.formulas.with(at, "arith.xori", image.byte, -1),
            BRIGHTNESS => self.brightened(image.byte, dim_of(at, operands[1])),
            name => {
                let other = self.pixels(operands[1]);
                for (a, b) in [(image.height, other.height), (image.width, other.width)] {
                    at.require_equal(a, b, "the images must have equal sizes");
                }
                if name == BLEND {
                    return Pixels { byte: self.blended(image.byte, other.byte, operands[2]), ..image };
                }
                let [larger, smaller] = ["arith.maxui", "arith.minui"]
                    .map(|name| self.formulas.binary(name, image.byte, other.byte));
                self.formulas.binary("arith.subi", larger, smaller)
            }
        };
        self.recoloured(image, colour)
    }

    /// Limits the byte first, so that adding or subtracting cannot wrap.
    fn brightened(&mut self, mut byte: Formula, amount: Dim<'m>) -> Formula {
        let (at, zero, most) = (self.at, Dim::Static(0), Dim::Static(255));
        let [up, down] = [amount, at.sub(zero, amount)].map(|part| at.min(at.max(part, zero), most));
        for (step, limit, bound, shift) in
            [(up, at.sub(most, up), "arith.minui", "arith.addi"), (down, down, "arith.maxui", "arith.subi")]
        {
            if step != zero {
                let [step, limit] = [step, limit]
                    .map(|dim| self.formulas.scalar(at.integer(dim, at.context().integer_type(8))));
                let bounded = self.formulas.binary(bound, byte, limit);
                byte = self.formulas.binary(shift, bounded, step);
            }
        }
        byte
    }

    fn blended(&mut self, a: Formula, b: Formula, weight: Value<'m>) -> Formula {
        let (at, wide, whole) = (self.at, self.integer_type(16), 1 << BLEND_SHIFT);
        // Both ways round the same: by truncating at twice the precision, adding one and halving.
        let doubled = match constant_of(weight).and_then(|it| it.as_float()) {
            Some(weight) => Dim::Static((weight * (2 * whole) as f64) as i64),
            None => {
                let scaled = at.binary("arith.mulf", weight, at.number(2 * whole, weight.ty()));
                dim_of(at, at.op("arith.fptosi", &[scaled], self.integer_type(32)))
            }
        };
        let share = at.div(at.add(doubled, Dim::Static(1)), 2);
        let [a, b] = [(a, share), (b, at.sub(Dim::Static(whole), share))].map(|(byte, share)| {
            let (byte, share) =
                (self.formulas.resize(byte, wide), self.formulas.scalar(at.integer(share, wide)));
            self.formulas.binary("arith.muli", byte, share)
        });
        let sum = self.formulas.binary("arith.addi", a, b);
        let mixed = self.formulas.with(at, "arith.shrui", sum, BLEND_SHIFT);
        self.formulas.resize(mixed, self.integer_type(8))
    }
}
