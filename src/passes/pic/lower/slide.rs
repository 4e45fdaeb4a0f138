//! One pass of a window over a plane that includes its margin.
//!
//! With static shapes it is a reduction, which the NPU's code generator tiles. IREE does not vectorise that
//! reduction, so with dynamic shapes a small window is written out, as a formula of shifted slices.

use std::collections::BTreeMap;

use coralnpu_mlir::{Type, Value};

use super::Lowering;
use super::builder::{Builder, Tensor};
use super::formula::{Formula, Read};
use crate::tensors::{Dim, is_static};

const MAX_WRITTEN_OUT: i64 = 81;

/// So many of the 12-bit values between two passes add up within 16 bits.
const MAX_GROUP: usize = 8;

/// What a window makes of the elements under it. Weights are in row-major order.
pub enum Combine<'m> {
    Sum {
        taps: Vec<i64>,
        bits: u32,
    },
    /// Of a tensor of `i32` weights.
    RunTimeSum(Value<'m>),
    /// For weights too large for integers.
    FloatSum(Vec<f64>),
    Extreme {
        name: &'static str,
        neutral: i64,
    },
}

impl<'m> Lowering<'m> {
    /// `window` counts pixels, and `shape`, which is the result's, counts bytes.
    pub(super) fn slide(
        &mut self,
        plane: &Tensor<'m>,
        window: [Dim<'m>; 2],
        shape: [Dim<'m>; 2],
        combine: &Combine<'m>,
    ) -> Formula {
        if let [Dim::Static(rows), Dim::Static(columns)] = window
            && rows * columns <= MAX_WRITTEN_OUT
            && !is_static(&shape)
            && let Some(formula) = self.written_out(plane, [rows, columns], shape, combine)
        {
            return formula;
        }
        let total = reduction(self.at, plane, window, shape, combine);
        self.formulas.read(total, Read::Total)
    }

    fn written_out(
        &mut self,
        plane: &Tensor<'m>,
        [rows, columns]: [i64; 2],
        shape: [Dim<'m>; 2],
        combine: &Combine<'m>,
    ) -> Option<Formula> {
        let (at, formulas) = (self.at, &mut self.formulas);
        let positions = (0..rows).flat_map(|row| (0..columns).map(move |column| [row, column]));
        let slice =
            |[row, column]: [i64; 2]| at.slice(plane.value, &[row, 4 * column].map(Dim::Static), &shape);
        let mut terms = Vec::new();
        match combine {
            Combine::FloatSum(_) => return None,
            Combine::Extreme { .. } => terms.extend(positions.map(|it| formulas.read(slice(it), Read::Same))),
            Combine::RunTimeSum(weights) => {
                for position in positions {
                    let [row, column] = position.map(|index| at.index(Dim::Static(index)));
                    let ty = weights.ty().element();
                    let weight = formulas.scalar(at.extract(*weights, &[row, column]));
                    let element = formulas.read(slice(position), Read::Same);
                    let element = formulas.resize(element, ty);
                    terms.push(formulas.binary("arith.muli", element, weight));
                }
            }
            Combine::Sum { taps, bits } => {
                // Elements of equal weight are added in narrow lanes, and share a multiplication.
                let mut groups: BTreeMap<i64, Vec<_>> = BTreeMap::new();
                for (&tap, position) in taps.iter().zip(positions).filter(|(tap, _)| **tap != 0) {
                    let element = formulas.read(slice(position), Read::Same);
                    groups
                        .entry(tap)
                        .or_default()
                        .push(formulas.resize(element, at.context().integer_type(16)));
                }
                for (&tap, elements) in &groups {
                    for group in elements.chunks(MAX_GROUP) {
                        let sum = group.iter().copied().reduce(|a, b| formulas.binary("arith.addi", a, b))?;
                        let sum = formulas.resize(sum, at.context().integer_type(*bits));
                        terms.push(formulas.with(at, "arith.muli", sum, tap));
                    }
                }
            }
        }
        let name = if let Combine::Extreme { name, .. } = combine { name } else { "arith.addi" };
        terms.into_iter().reduce(|a, b| formulas.binary(name, a, b))
    }
}

fn reduction<'m>(
    at: Builder<'m>,
    plane: &Tensor<'m>,
    window: [Dim<'m>; 2],
    shape: [Dim<'m>; 2],
    combine: &Combine<'m>,
) -> Value<'m> {
    let (loops, subscripts, sides): (&[&str], _, _) = match window {
        [_, Dim::Static(1)] => (&["i"], "y + i, x", &window[..1]),
        [Dim::Static(1), _] => (&["j"], "y, x + 4 * j", &window[1..]),
        _ => (&["i", "j"], "y + i, x + 4 * j", &window[..]),
    };
    let integer = |bits| at.context().integer_type(bits);
    let (weights, start) = match *combine {
        Combine::Sum { ref taps, bits } => {
            let width = if taps.iter().all(|&tap| i16::try_from(tap).is_ok()) { 16 } else { bits };
            let bytes = taps.iter().flat_map(|tap| tap.to_le_bytes().into_iter().take(width as usize / 8));
            (at.constant(integer(width), sides, &bytes.collect::<Vec<_>>()), at.number(0, integer(bits)))
        }
        Combine::RunTimeSum(weights) => (weights, at.number(0, weights.ty().element())),
        Combine::FloatSum(ref weights) => {
            let (ty, bytes) = (at.context().f64_type(), weights.iter().flat_map(|it| it.to_le_bytes()));
            (at.constant(ty, sides, &bytes.collect::<Vec<_>>()), at.number(0, ty))
        }
        // As in a pooling op, a tensor with no contents gives the loops their extents.
        Combine::Extreme { neutral, .. } => (at.empty(integer(8), sides), at.number(neutral, integer(8))),
    };
    let inputs = [(plane.value, subscripts), (weights, &loops.join(", "))];
    at.generic(&inputs, at.fill(start, &shape), loops, |body, elements| {
        let &[element, weight, total] = elements else { unreachable!("there are three operands") };
        let cast = |name, value: Value<'m>, ty: Type<'m>| {
            if value.ty() == ty { value } else { body.op(name, &[value], ty) }
        };
        match combine {
            Combine::Extreme { name, .. } => body.binary(name, total, element),
            Combine::FloatSum(_) => {
                let product = body.binary("arith.mulf", cast("arith.uitofp", element, total.ty()), weight);
                body.binary("arith.addf", total, product)
            }
            _ => {
                let widen = if element.ty() == integer(8) { "arith.extui" } else { "arith.extsi" };
                let (element, weight) =
                    (cast(widen, element, total.ty()), cast("arith.extsi", weight, total.ty()));
                body.binary("arith.addi", total, body.binary("arith.muli", element, weight))
            }
        }
    })
}
