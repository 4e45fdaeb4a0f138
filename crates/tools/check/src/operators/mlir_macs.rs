//! Prices the convolutions and matrix products of the linalg, TOSA and StableHLO dialects.

use std::collections::HashMap;

use coralnpu_placement::macs::{self, product};
use coralnpu_tokens::tree::Tree;
use coralnpu_tokens::{Tokens, split_shape};

use super::Price;

/// `None` is a shape with a dynamic size.
type Shape = Option<Vec<u64>>;

/// The text of one operation.
pub struct OperationText<'t, 'a> {
    pub text: &'a str,
    pub trees: &'t [Tree<'a>],
    pub aliases: &'t HashMap<&'a str, &'a str>,
}

pub fn price(name: &str, op: &OperationText<'_, '_>) -> Price {
    let Some((dialect @ ("linalg" | "tosa" | "stablehlo"), verb)) = name.split_once('.') else {
        return Price::None;
    };
    // Every form of these operations states the types of the two factors first, and that of the result last.
    let mut shapes = Vec::new();
    op.collect_shapes(op.trees, &mut shapes);
    let shape = |index: usize| shapes.get(index)?.as_deref();
    let (left, right, result) = (shape(0), shape(1), shape(shapes.len().wrapping_sub(1)));
    let from_end = |back: usize| left?.iter().rev().nth(back).copied();
    let weights = |axes: std::ops::Range<usize>| product(right?.get(axes)?);
    let is_product = ["matmul", "matvec", "vecmat", "dot", "contract"].iter().any(|it| verb.contains(it));
    let terms = match (dialect, verb) {
        ("tosa", "conv2d") => weights(1..4),
        ("tosa", "conv3d") => weights(1..5),
        ("tosa", "depthwise_conv2d") => weights(0..2),
        ("tosa", "transpose_conv2d") => return Price::of(left.and_then(product), weights(0..3)),
        ("tosa", "matmul" | "fully_connected") | ("stablehlo", "dot") => from_end(0),
        ("stablehlo", "dot_general") => left.and_then(|left| op.contracted(left)),
        ("stablehlo", "convolution") => right.and_then(|filter| op.window(filter)),
        ("linalg", _) if verb.contains("conv_") => right.and_then(|filter| taps(verb, filter)),
        ("linalg", "mmt4d" | "batch_mmt4d") => product(&[from_end(0), from_end(2)]),
        ("linalg", _) if is_product && op.text.contains("indexing_maps") => {
            return Price::of(op.iterations(&shapes), Some(1));
        }
        ("linalg", "batch_reduce_matmul") => product(&[from_end(0), from_end(2)]),
        ("linalg", _) if is_product => from_end(usize::from(verb.ends_with("transpose_a"))),
        _ => return Price::None,
    };
    Price::of(result.and_then(product), terms)
}

/// The products in each result of a linalg convolution, whose name ends with its filter's layout.
fn taps(verb: &str, filter: &[u64]) -> Option<u64> {
    let layout = verb.trim_end_matches("_q").rsplit('_').next()?;
    if layout.starts_with(|c: char| c.is_ascii_digit()) {
        return product(filter);
    }
    let summed = if verb.starts_with("depthwise") { "dhw" } else { "dhwc" };
    let sizes = layout.chars().zip(filter).filter(|(axis, _)| summed.contains(*axis)).map(|(_, &size)| size);
    product(&sizes.collect::<Vec<_>>())
}

/// The shape in `<2x3xf32>`.
fn parse_shape(angles: &str) -> Shape {
    let (sizes, _) = split_shape(&angles.get(1..)?.replace(char::is_whitespace, ""))?;
    sizes.into_iter().map(|size| Some(size? as u64)).collect()
}

/// The items of the first `[...]` in `text`.
fn items(text: &str) -> Option<impl Iterator<Item = &str>> {
    let list = text.split_once('[')?.1.split_once(']')?.0;
    Some(list.split(',').map(str::trim).filter(|item| !item.is_empty()))
}

impl OperationText<'_, '_> {
    fn collect_shapes(&self, trees: &[Tree<'_>], shapes: &mut Vec<Shape>) {
        let angles = |ty: &'_ str| ty.strip_prefix("tensor").or(ty.strip_prefix("memref")).map(parse_shape);
        for (index, tree) in trees.iter().enumerate() {
            match tree.text {
                "tensor" | "memref" => shapes.extend(trees.get(index + 1).map(|next| parse_shape(next.text))),
                alias if alias.starts_with('!') => {
                    shapes.extend(self.aliases.get(alias).and_then(|it| angles(it)))
                }
                group if group.starts_with('(') => self.collect_shapes(&tree.children, shapes),
                _ => {}
            }
        }
    }

    /// The product of the left factor's contracting dimensions.
    fn contracted(&self, left: &[u64]) -> Option<u64> {
        // With none, the operation is an outer product.
        let Some((_, rest)) = self.text.split_once("contracting_dim") else { return Some(1) };
        let sizes = items(rest)?.map(|axis| left.get(axis.parse::<usize>().ok()?).copied());
        product(&sizes.collect::<Vec<_>>())
    }

    /// The filter's elements for each output feature, by the layout in `[b, 0, f]x[0, i, o]->[b, 0, f]`.
    fn window(&self, filter: &[u64]) -> Option<u64> {
        let output = items(self.text.split_once("]x")?.1)?.position(|axis| axis == "o")?;
        product(filter)?.checked_div(*filter.get(output)?)
    }

    /// The product of the loop ranges, which the indexing maps take from the operands' shapes.
    fn iterations(&self, shapes: &[Shape]) -> Option<u64> {
        let resolve = |word: &str| self.aliases.get(word).copied();
        let mut tokens = Tokens::new(self.text.split_once("indexing_maps")?.1);
        tokens.eat("=")?;
        let list = tokens.group("[").map(|it| it.text).or_else(|| resolve(tokens.next()?.text))?;
        let maps: String = Tokens::new(list).map(|it| resolve(it.text).unwrap_or(it.text)).collect();
        let (mut count, mut ranges) = (0, Vec::new());
        for (map, shape) in maps.split("affine_map").skip(1).zip(shapes) {
            let mut lists =
                map.split(['(', ')']).skip(1).step_by(2).map(|list| list.split(',').map(str::trim));
            let (loops, indices): (Vec<_>, _) = (lists.next()?.collect(), lists.next()?);
            count = loops.len();
            for (index, &size) in indices.zip(shape.as_ref()?) {
                ranges.push((loops.iter().position(|&name| name == index)?, size));
            }
        }
        macs::of_loops(count, &ranges).filter(|_| !ranges.is_empty())
    }
}
