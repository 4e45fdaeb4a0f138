//! One elementwise op of the kernel, inside the body of a `linalg.generic`.

use coralnpu_ktir::ir::Dtype;
use coralnpu_ktir::ops::Scalar;
use coralnpu_ktir::tensor::Tensor;

use crate::builder::{Builder, Ssa};

impl Builder<'_> {
    /// `from` and `to` are the kernel's types of an operand and the result. An `index` is an `i32` here.
    pub fn in_body(&mut self, scalar: Scalar, operands: &[Ssa], from: Dtype, to: Dtype) -> Ssa {
        let to = to.stored();
        match scalar.name() {
            "arith.index_castui" if from.bits() < to.bits() => {
                self.apply(Scalar::named("arith.extui"), &[&operands[0]], to)
            }
            "arith.index_cast" | "arith.index_castui" => self.convert(&operands[0], to),
            "math.powf" => self.power(&operands[0], &operands[1]),
            _ => self.apply(scalar, &Vec::from_iter(operands), to),
        }
    }

    fn is_whole(&mut self, value: &Ssa) -> Ssa {
        let floor = self.elementwise("math.floor", &[value]);
        // LLVM makes `oeq` a call of `truncf`, which IREE does not link.
        self.compare("oge", &floor, value)
    }

    /// IREE's `powf` is `exp(y · log x)`, which is NaN for a negative base and for `0^0`.
    fn power(&mut self, x: &Ssa, y: &Ssa) -> Ssa {
        let [zero, half, one] =
            [0.0, 0.5, 1.0].map(|it| self.scalar(&Tensor::float(x.element(), it), x.element()));
        let (is_negative, is_whole) = (self.compare("olt", x, &zero), self.is_whole(y));
        let (is_mirrored, negated) = (
            self.elementwise("arith.andi", &[&is_negative, &is_whole]),
            self.elementwise("arith.negf", &[x]),
        );
        let base = self.elementwise("arith.select", &[&is_mirrored, &negated, x]);
        let mut power = self.elementwise("math.powf", &[&base, y]);
        for (operand, neutral) in [(y, &zero), (&base, &one)] {
            let is_one = self.compare("oeq", operand, neutral);
            power = self.elementwise("arith.select", &[&is_one, &one, &power]);
        }
        let halved = self.elementwise("arith.mulf", &[y, &half]);
        let (is_even, opposite) = (self.is_whole(&halved), self.elementwise("arith.negf", &[&power]));
        let signed = self.elementwise("arith.select", &[&is_even, &power, &opposite]);
        self.elementwise("arith.select", &[&is_mirrored, &signed, &power])
    }
}
