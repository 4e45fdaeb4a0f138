//! The transform of complex numbers, in Stockham's order, which needs no permutation.
//!
//! Between two stages, a line of `n` elements is a matrix of `done` by `n / done`. Column `c` is the transform of every
//! `n / done`th input from `c` on. A stage turns each element by a root of unity, and then mixes `radix` columns into
//! one that is `radix` times as long.

use super::arithmetic::{Arithmetic, product_factor};
use crate::{Fault, Result, Tensor, Value};

/// In the order in which kissfft takes factors out of a length. Its stages run from the last factor to the first.
const RADICES: [usize; 4] = [4, 2, 3, 5];

/// Along the third dimension of `[2, rows, length, inner]`.
pub fn transform<'b>(arithmetic: Arithmetic<'b>, mut x: Tensor<'b>) -> Result<Tensor<'b>> {
    let (shape @ [_, rows, length, inner], mut done) = (x.dimensions()?, 1);
    for radix in factors(length)?.into_iter().rev() {
        let columns = length / done / radix;
        let shrunk = if arithmetic.is_float() { x } else { x.map(|it| arithmetic.shrink(it, radix)) };
        // The first stage's only root is 1, of which integers have a little less.
        let turned = match done == 1 && arithmetic.is_float() {
            true => shrunk,
            false => turn(arithmetic, shrunk.reshape(&[2, rows, done, radix, columns * inner]), length)?,
        };
        x = mix(arithmetic, turned.reshape(&[2, rows, radix, length / radix * inner]), length)?;
        done *= radix;
    }
    Ok(x.reshape(&shape))
}

fn factors(length: usize) -> Result<Vec<usize>> {
    let (mut factors, mut left) = (Vec::new(), length);
    while left > 1 {
        let radix = RADICES.into_iter().find(|&radix| left.is_multiple_of(radix));
        let radix = radix.ok_or_else(|| {
            Fault::unsupported(format!("its FFT's length has the factor {left}; use one made of 2, 3 and 5"))
        })?;
        factors.push(radix);
        left /= radix;
    }
    Ok(factors)
}

/// From `[2, rows, done, radix, columns]` to `[2, rows, radix, done, columns]`.
fn turn<'b>(arithmetic: Arithmetic<'b>, x: Tensor<'b>, length: usize) -> Result<Tensor<'b>> {
    let [_, rows, done, radix, columns] = x.dimensions()?;
    let root = |leg: usize, bin: usize| match leg {
        0 => [arithmetic.one(), 0.0],
        _ => arithmetic.root(leg * bin * (length / done / radix), length),
    };
    let inputs = [0, 1].map(|from| {
        let factors =
            arithmetic.table(&[2, radix, done], |[to, leg, bin]| -product_factor(root(leg, bin), [to, from]));
        [x.pick(0, from).along([1, 3, 2, 4]), factors.along([0, 2, 3])]
    });
    let body = |it: &[Value<'b>]| arithmetic.dot(it.as_chunks().0);
    Ok(arithmetic.builder.generate(inputs.as_flattened(), &[2, rows, radix, done, columns], body))
}

/// The transforms along the third dimension of `[2, rows, radix, columns]`.
fn mix<'b>(arithmetic: Arithmetic<'b>, x: Tensor<'b>, length: usize) -> Result<Tensor<'b>> {
    let [_, _, radix, _] = x.dimensions()?;
    let matrix = |entry: &dyn Fn([usize; 4]) -> f64| arithmetic.table(&[2, radix, 2, radix], entry);
    let root = |power: usize| arithmetic.root(power % radix * (length / radix), length);
    let plain = |it: &[Value<'b>]| it[0] * it[1];
    if arithmetic.is_float() || radix.is_multiple_of(2) {
        // The parts of a square or a fourth root are whole numbers.
        let whole = |it: f64| if radix.is_multiple_of(2) { (it / arithmetic.one()).round() } else { it };
        let roots = matrix(&|[to, bin, from, leg]| whole(product_factor(root(bin * leg), [to, from])));
        return apply(x, &[roots], plain);
    }
    // Opposite legs have conjugate roots. So their sum takes the place of the first and meets a cosine, and their
    // difference takes that of the second and meets a sine. Each of those products is rounded.
    let opposite = |leg: usize| (radix - leg) % radix;
    let pairs =
        matrix(&|[to, place, from, leg]| match to == from && [place, opposite(place)].contains(&leg) {
            true if leg == place && place > opposite(place) => -1.0,
            is_used => f64::from(u8::from(is_used)),
        });
    let term = |[to, bin, from, place]: [usize; 4]| {
        let power = bin * place.min(opposite(place)) % radix;
        let [cosine, sine] = root(power.min(opposite(power)));
        let sign = if (power > opposite(power)) == (to == 0) { 1.0 } else { -1.0 };
        match (place > opposite(place), to == from) {
            (true, false) if power > 0 => [sign, -sine],
            (false, true) if power == 0 => [1.0, -arithmetic.one()],
            // For a third of a turn kissfft halves, and takes no cosine from its table.
            (false, true) if radix == 3 => [1.0, arithmetic.one() / 2.0],
            (false, true) => [1.0, -cosine],
            _ => [0.0; 2],
        }
    };
    let [signs, factors] = [0, 1].map(|which| matrix(&|index| term(index)[which]));
    apply(apply(x, &[pairs], plain)?, &[signs, factors], |it| it[1] * arithmetic.dot(&[[it[0], it[2]]]))
}

/// Sums `term`, which takes an element of `x` and one of each of the `matrices`, over parts and legs.
fn apply<'b>(
    x: Tensor<'b>,
    matrices: &[Tensor<'b>],
    term: impl Fn(&[Value<'b>]) -> Value<'b>,
) -> Result<Tensor<'b>> {
    let shape @ [_, _, radix, _] = x.dimensions()?;
    let mut inputs = vec![x.along([4, 1, 5, 3])];
    inputs.extend(matrices.iter().map(|matrix| matrix.along([0, 2, 4, 5])));
    Ok(x.builder().sum(&inputs, [&shape, &[2, radix]], x.element(), term))
}
