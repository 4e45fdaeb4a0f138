//! `convolution`, `dilate` and `erode`. All but a convolution by a grid are two passes: down, then across.

use coralnpu_mlir::Operation;
use coralnpu_pic::weights::{BETWEEN_PASSES_SHIFT, Fixed, GRID_SHIFT, LINE_SHIFT};

use super::builder::Tensor;
use super::formula::{Formula, Read};
use super::slide::Combine;
use super::{CHANNELS, Lowering, Pixels, dim_of};
use crate::dialect::pic::ops::DILATE;
use crate::dialect::pic::{Kernel, PADDED};
use crate::tensors::{Dim, is_static};

const ZERO: Dim = Dim::Static(0);
const ONE: Dim = Dim::Static(1);

/// The operand of a window op.
struct Source<'m> {
    plane: Tensor<'m>,
    /// The height and width of the window.
    window: [Dim<'m>; 2],
    /// The value to pad with, unless the plane includes the margin.
    fill: Option<i64>,
    /// The pixel that each window is centred on.
    centre: Pixels<'m>,
}

impl<'m> Lowering<'m> {
    pub(super) fn convolution(&mut self, op: Operation<'m>) -> Pixels<'m> {
        let weights = op.operands()[1];
        let kernel = Kernel::of(weights).expect("the verifier has checked it");
        let is_separable = matches!(kernel, Kernel::Line(_) | Kernel::RunTimeLine);
        let fixed = |fixed: Fixed, bits: u32| (Combine::Sum { taps: fixed.taps, bits }, fixed.shift);
        let (combine, shift) = match kernel {
            Kernel::Line(line) => fixed(Fixed::line(&line), 32),
            Kernel::RunTimeLine => (Combine::RunTimeSum(weights), LINE_SHIFT),
            Kernel::RunTimeGrid => (Combine::RunTimeSum(weights), GRID_SHIFT),
            Kernel::Grid { weights, .. } => match Fixed::grid(&weights) {
                Some(grid) => fixed(grid.clone(), grid.sum_bits(255)),
                None => (Combine::FloatSum(weights), 0),
            },
        };
        let sides = self.at.tensor(weights).shape;
        let source = self.source(op, |_| [sides[0], sides[sides.len() - 1]], 0);
        let colour = if is_separable {
            self.separable_sum(&source, &combine, shift.into())
        } else {
            let sum = self.pass(&source, &source.plane, source.window, &combine);
            self.saturated(sum, shift.into())
        };
        self.recoloured(source.centre, colour)
    }

    pub(super) fn morphology(&mut self, op: Operation<'m>) -> Pixels<'m> {
        let (at, is_padded) = (self.at, op.attribute(PADDED).is_some());
        let (name, neutral) = if op.name() == DILATE { ("arith.maxui", 0) } else { ("arith.minui", 255) };
        let radius = at.max(dim_of(at, op.operands()[1]), ZERO);
        let side = |size: Dim<'m>| {
            // A window that reaches further than the image is long sees nothing more.
            let radius = if is_padded { radius } else { at.min(radius, at.sub(size, ONE)) };
            at.add(at.add(radius, radius), ONE)
        };
        let source = self.source(op, |size| size.map(side), neutral);
        let colour = self.two_passes(&source, &Combine::Extreme { name, neutral }, |_, extreme| extreme);
        self.recoloured(source.centre, colour)
    }

    /// `window` gives the window's height and width from the operand's.
    fn source(
        &mut self,
        op: Operation<'m>,
        window: impl Fn([Dim<'m>; 2]) -> [Dim<'m>; 2],
        fill: i64,
    ) -> Source<'m> {
        let (at, is_padded) = (self.at, op.attribute(PADDED).is_some());
        let (plane, size) = self.plane(op.operands()[0]);
        let window = window(size);
        let (centre, [height, width]) = if is_padded {
            let [height, width] = [0, 1].map(|axis| at.sub(size[axis], at.sub(window[axis], ONE)));
            let origin = self.plane_shape(at.div(window[0], 2), at.div(window[1], 2));
            (at.slice(plane.value, &origin, &self.plane_shape(height, width)), [height, width])
        } else {
            (plane.value, size)
        };
        let centre = Pixels { height, width, byte: self.formulas.read(centre, Read::Same), alpha_mask: None };
        Source { plane, window, fill: (!is_padded).then_some(fill), centre }
    }

    /// Slides a window over a plane, after padding it if need be.
    fn pass(
        &mut self,
        source: &Source<'m>,
        plane: &Tensor<'m>,
        window: [Dim<'m>; 2],
        combine: &Combine<'m>,
    ) -> Formula {
        let at = self.at;
        let reach = window.map(|side| at.sub(side, ONE));
        let Some(fill) = source.fill else {
            let shape =
                [at.sub(plane.shape[0], reach[0]), at.sub(plane.shape[1], at.mul(reach[1], CHANNELS))];
            return self.slide(plane, window, shape, combine);
        };
        let low = self.plane_shape(at.div(window[0], 2), at.div(window[1], 2));
        let high = self.plane_shape(at.div(reach[0], 2), at.div(reach[1], 2));
        self.slide(&at.pad(plane, low, high, fill), window, [plane.shape[0], plane.shape[1]], combine)
    }

    /// `keep` turns the result of the first pass into what is stored for the second.
    fn two_passes(
        &mut self,
        source: &Source<'m>,
        combine: &Combine<'m>,
        keep: impl FnOnce(&mut Self, Formula) -> Formula,
    ) -> Formula {
        let down = self.pass(source, &source.plane, [source.window[0], ONE], combine);
        let kept = keep(self, down);
        let stored = self.formulas.store(self.at, kept, &[source.centre.height, source.plane.shape[1]]);
        let stored = if is_static(&stored.shape) { stored } else { self.at.barrier(&stored) };
        self.pass(source, &stored, [ONE, source.window[1]], combine)
    }

    /// The weights add up to 1, so nothing needs clamping.
    fn separable_sum(&mut self, source: &Source<'m>, combine: &Combine<'m>, shift: i64) -> Formula {
        let (at, kept_bits) = (self.at, i64::from(BETWEEN_PASSES_SHIFT));
        let sum = self.two_passes(source, combine, |this, sum| {
            let rounded = this.formulas.with(at, "arith.addi", sum, 1 << (shift - kept_bits - 1));
            let kept = this.formulas.with(at, "arith.shrui", rounded, shift - kept_bits);
            this.formulas.resize(kept, this.integer_type(16))
        });
        let whole = self.formulas.with(at, "arith.shrui", sum, shift + kept_bits);
        self.formulas.resize(whole, self.integer_type(8))
    }

    /// The whole part of a sum, clamped to a byte.
    fn saturated(&mut self, sum: Formula, shift: i64) -> Formula {
        let (at, byte) = (self.at, self.integer_type(8));
        if self.formulas.ty(sum) == at.context().f64_type() {
            let positive = self.formulas.with(at, "arith.maxnumf", sum, 0);
            let clamped = self.formulas.with(at, "arith.minnumf", positive, 255);
            return self.formulas.cast("arith.fptoui", clamped, byte);
        }
        let steps = [("arith.shrsi", shift), ("arith.maxsi", 0), ("arith.minsi", 255)];
        let clamped =
            steps.into_iter().fold(sum, |sum, (name, constant)| self.formulas.with(at, name, sum, constant));
        self.formulas.resize(clamped, byte)
    }
}
