//! The rules of broadcasting, matrix products and convolution.

use super::{Inferred, Use, check_size};
use crate::error::{Code, Result};
use crate::ir::Op;
use crate::parse::Argument;

/// NumPy's rule. A failure is blamed on `second`.
pub fn broadcast(a: &[usize], b: &[usize], second: Use) -> Result<Vec<usize>> {
    let rank = a.len().max(b.len());
    let size =
        |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |own| shape[own]);
    let join = |axis| match (size(a, axis), size(b, axis)) {
        (first, other) if first == other || first == 1 || other == 1 => Ok(first.max(other)),
        (first, other) => {
            let message =
                format!("cannot broadcast {a:?} with {b:?}: dimension {axis} is {first} and {other}");
            Err(Code::Broadcast.at(second.token.offset, message))
        }
    };
    (0..rank).map(join).collect()
}

fn contract(first: usize, other: usize, second: Use) -> Result<()> {
    if first == other {
        return Ok(());
    }
    Err(Code::Contraction.at(second.token.offset, format!("the contracted extents are {first} and {other}")))
}

pub fn dot([a, b]: [Use; 2]) -> Inferred<'static> {
    [a, b].into_iter().try_for_each(|operand| operand.require_rank(1..=2, "1 or 2"))?;
    let (rows, columns) = (&a.ty.shape[..a.ty.rank() - 1], &b.ty.shape[1..]);
    contract(a.ty.shape[rows.len()], b.ty.shape[0], b)?;
    let ty = a.ty.with_shape(rows.iter().chain(columns).copied());
    Ok((if ty.rank() == 2 { Op::MatMul } else { Op::Dot }, ty))
}

pub fn matmul([a, b]: [Use; 2]) -> Inferred<'static> {
    [a, b].into_iter().try_for_each(|operand| operand.require_rank(2.., "2 or more"))?;
    let [(left_batch, left), (right_batch, right)] = [a, b].map(|it| it.ty.shape.split_at(it.ty.rank() - 2));
    contract(left[1], right[0], b)?;
    Ok((
        Op::MatMul,
        a.ty.with_shape(broadcast(left_batch, right_batch, b)?.into_iter().chain([left[0], right[1]])),
    ))
}

pub fn conv([x, filter]: [Use; 2], strides: &Argument, padding: &Argument) -> Inferred<'static> {
    [x, filter].into_iter().try_for_each(|operand| operand.require_rank(4..=4, "4"))?;
    let (image, window) = (&x.ty.shape, &filter.ty.shape);
    if image[3] != window[2] {
        let message = format!("the input has {} channels and the filter takes {}", image[3], window[2]);
        return Err(Code::Channels.at(filter.token.offset, message));
    }
    let mut strides = two_at_least(1, strides, "the strides must be two positive numbers")?;
    let at = padding.head.offset;
    let padding = match (padding.head.text, &padding.items[..]) {
        ("Valid", _) => [[0; 2]; 2],
        ("Same", _) => [0, 1].map(|axis| {
            let (size, stride) = (image[1 + axis], strides[axis]);
            let total = ((size.div_ceil(stride) - 1) * stride + window[axis]).saturating_sub(size);
            [total / 2, total - total / 2]
        }),
        ("Custom", [pairs]) if pairs.list()?.len() == 2 => {
            let pair =
                |axis: usize| two_at_least(0, &pairs.items[axis], "padding must be two numbers, 0 or more");
            [pair(0)?, pair(1)?]
        }
        _ => {
            return Err(
                Code::Window.at(at, "padding is Valid, Same or Custom([[top, bottom], [left, right]])")
            );
        }
    };
    let (mut padded, mut result) = (x.ty.clone(), x.ty.with_shape([image[0], 0, 0, window[3]]));
    for axis in 0..2 {
        let size = image[1 + axis] + padding[axis][0] + padding[axis][1];
        let too_large = || format!("a window of {} is larger than the padded extent {size}", window[axis]);
        let room = size
            .checked_sub(window[axis])
            .ok_or_else(|| Code::Extent.at(filter.token.offset, too_large()))?;
        (padded.shape[1 + axis], result.shape[1 + axis]) = (size, room / strides[axis] + 1);
        strides[axis] = strides[axis].min(size);
    }
    check_size(&padded, at)?;
    Ok((Op::Conv2d { strides, padding }, result))
}

fn two_at_least(least: i64, list: &Argument, rule: &str) -> Result<[usize; 2]> {
    match list.integers()?[..] {
        [(first, _), (second, _)] if first.min(second) >= least => Ok([first as usize, second as usize]),
        _ => Err(Code::Window.at(list.head.offset, rule)),
    }
}
