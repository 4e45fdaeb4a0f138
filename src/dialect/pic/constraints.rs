//! The checks that `tablegen/Pic.td` names, for the constraints that IRDL cannot state.

use coralnpu_mlir::{Attribute, Operation, Type};
use coralnpu_pic::limits::{Limit, MAX_PIXELS};
use coralnpu_pic::weights::Filter;

use super::ops::*;
use super::{Kernel, PADDED, constant_of, integer_of, margin_of};

pub fn is_image(ty: Type<'_>) -> bool {
    let [height, width, Some(4)] = ty.dimensions()[..] else { return false };
    let least_pixels = height.unwrap_or(1).saturating_mul(width.unwrap_or(1));
    (1..=MAX_PIXELS).contains(&least_pixels) && ty.element().to_string() == "i8" && !ty.has_encoding()
}

pub fn is_i32(ty: Type<'_>) -> bool {
    ty.to_string() == "i32"
}

pub fn is_kernel(ty: Type<'_>) -> bool {
    matches!(ty.dimensions().len(), 1 | 2)
}

pub fn is_printable(ty: Type<'_>) -> bool {
    matches!(ty.to_string().as_str(), "f64" | "!pic.string")
}

pub fn is_unit(attribute: Attribute<'_>) -> bool {
    attribute.to_string() == "unit"
}

pub fn is_limit(attribute: Attribute<'_>) -> bool {
    attribute.as_string().and_then(|name| Limit::named(&name)).is_some()
}

pub fn is_filter(attribute: Attribute<'_>) -> bool {
    attribute.as_string().and_then(|name| Filter::named(&name)).is_some()
}

pub fn gives_type_of_limit(check: Operation<'_>) -> bool {
    let limit = check.attribute("limit").and_then(Attribute::as_string).and_then(|name| Limit::named(&name));
    limit.is_some_and(|limit| check.result().ty().to_string() == limit.result_type())
}

pub fn kernel_is_known(convolution: Operation<'_>) -> bool {
    Kernel::of(convolution.operands()[1]).is_some()
}

pub fn constants_are_within_limits(op: Operation<'_>) -> bool {
    let limits: &[Limit] = match op.name() {
        BRIGHTNESS => &[Limit::Brightness],
        BLEND => &[Limit::Weight],
        ROTATE => &[Limit::Angle],
        CROP => &[Limit::CropOrigin, Limit::CropOrigin, Limit::CropExtent, Limit::CropExtent],
        DILATE | ERODE => &[Limit::Radius],
        BOX_BLUR | GAUSSIAN_BLUR => &[Limit::BlurRadius],
        _ => &[],
    };
    op.operands().into_iter().rev().zip(limits.iter().rev()).all(|(operand, limit)| {
        let number =
            constant_of(operand).and_then(|it| it.as_float().or(it.as_integer().map(|it| it as f64)));
        number.is_none_or(|number| limit.check(number).is_ok())
    })
}

/// Whether the static heights and widths of an image op are those that its result would have.
pub fn sizes_fit(op: Operation<'_>) -> bool {
    let size = |ty: Type<'_>| [0, 1].map(|axis| ty.dimensions()[axis].map(|size| size as i64));
    let agree =
        |a: [Option<i64>; 2], b: [Option<i64>; 2]| (0..2).all(|i| a[i].zip(b[i]).is_none_or(|(a, b)| a == b));
    let operands = op.operands();
    let ([height, width], number) = (size(operands[0].ty()), |index: usize| integer_of(operands[index]));
    let expected = match op.name() {
        ROTATE => number(1)
            .map_or([None; 2], |degrees| if degrees % 180 == 0 { [height, width] } else { [width, height] }),
        CROP => {
            let exceeds = |origin, extent, side: Option<i64>| Some(number(origin)? + number(extent)? > side?);
            if [exceeds(1, 3, width), exceeds(2, 4, height)].contains(&Some(true)) {
                return false;
            }
            [number(4), number(3)]
        }
        DIFF | BLEND if !agree([height, width], size(operands[1].ty())) => return false,
        _ if op.attribute(PADDED).is_some() => {
            let Some(margin) = margin_of(op) else { return false };
            [(height, margin.rows), (width, margin.columns)]
                .map(|(side, [a, b])| Some(side? - (a + b) as i64))
        }
        _ => [height, width],
    };
    expected.iter().flatten().all(|&side| side > 0) && agree(expected, size(op.result().ty()))
}
