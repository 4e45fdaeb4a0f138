//! Dense layers and convolutions with int16 results.
//!
//! The importer sums 16x8 products in 48 bits, which the NPU cannot, and rounds them alike whatever the bias.

use super::product::{Channels, by_rows, contract};
use crate::ir::{Indexed, Scalar, Subscript, Value};
use crate::layer::{Layer, Result, mismatch};

pub fn dense<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let ([_, depth], weights) = (layer.input(1)?.dimensions()?, layer.value(1)?);
    let x = layer.value(0)?.reshape(&[layer.input(0)?.shape.iter().product::<usize>() / depth, depth]);
    Ok(requantized(layer, [0, 2], 0, x, |x| by_rows(layer.builder, x, weights))?.reshape(layer.result.shape))
}

/// `CONV_2D`, perhaps in groups, and `DEPTHWISE_CONV_2D`.
pub fn convolution<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (image, result) = (layer.input(0)?.dimensions::<4>()?, layer.result.dimensions::<4>()?);
    let [_, height, width, depth] = layer.input(1)?.dimensions()?;
    let window @ Sliding { stride, dilation, .. } = sliding(layer)?;
    let padded = layer.value(0)?.pad(&window.padding(image, [height, width], result));
    let depthwise = layer.name == "DEPTHWISE_CONV_2D";
    let (depth, axis) = if depthwise { (1, 3) } else { (depth, 0) };
    let groups = image[3] / depth;
    let units = result[3].checked_div(groups).ok_or_else(mismatch)?;
    let kernel = match depthwise {
        true => {
            (layer.value(1)?.reshape(&[height, width, 1, groups, units]), Subscript::loops([5, 6, 7, 3, 4]))
        }
        false => (layer.value(1)?.reshape(&[groups, units, height, width, depth]), Subscript::loops(3..8)),
    };
    let shape = [result[0], result[1], result[2], groups, units];
    requantized(layer, [0, 2], axis, padded, |x| slide(layer, x, kernel.clone(), shape, [stride, dilation]))
}

/// A convolution with the mirrored kernel, of the input with zeros between its pixels.
pub fn transposed_convolution<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (image, result) = (layer.input(2)?.dimensions::<4>()?, layer.result.dimensions::<4>()?);
    let [units, height, width, depth] = layer.input(1)?.dimensions()?;
    let Sliding { stride, same, .. } = sliding(layer)?;
    let pixels = layer.value(2)?.reshape(&[image[0], image[1], 1, image[2], 1, image[3]]);
    let spread = pixels.pad(&[[0; 2], [0; 2], [0, stride[0] - 1], [0; 2], [0, stride[1] - 1], [0; 2]]);
    let sides = [0, 1].map(|axis| image[axis + 1] * stride[axis]);
    let padding = [0, 1].map(|axis| {
        let (size, kernel) = (result[axis + 1], [height, width][axis]);
        let cut = if same {
            ((size - 1) / stride[axis] * stride[axis] + kernel).saturating_sub(size) / 2
        } else {
            0
        };
        [kernel - 1 - cut, (size + cut).saturating_sub(sides[axis])]
    });
    let padded = spread
        .reshape(&[image[0], sides[0], sides[1], image[3]])
        .pad(&[[0; 2], padding[0], padding[1], [0; 2]]);
    let weights = layer.input(1)?.integers()?;
    let mirrored: Vec<_> = weights
        .chunks(height * width * depth)
        .flat_map(|unit| unit.rchunks(depth))
        .flatten()
        .copied()
        .collect();
    let kernel = layer.builder.integers(&[1, units, height, width, depth], Scalar::I8, &mirrored);
    let shape = [result[0], result[1], result[2], 1, units];
    requantized(layer, [2, 3], 0, padded, |x| {
        slide(layer, x, (kernel, Subscript::loops(3..8)), shape, [[1; 2]; 2])
    })
}

#[derive(Clone, Copy)]
pub struct Sliding {
    pub stride: [usize; 2],
    dilation: [usize; 2],
    same: bool,
}

impl Sliding {
    /// What is added before and after each dimension of `image`.
    pub fn padding(self, image: [usize; 4], kernel: [usize; 2], result: [usize; 4]) -> [[usize; 2]; 4] {
        let [rows, columns] = [0, 1].map(|axis| {
            let reach =
                (result[axis + 1] - 1) * self.stride[axis] + (kernel[axis] - 1) * self.dilation[axis] + 1;
            let total = if self.same { reach.saturating_sub(image[axis + 1]) } else { 0 };
            [total / 2, total - total / 2]
        });
        [[0; 2], rows, columns, [0; 2]]
    }
}

pub fn sliding(layer: &Layer) -> Result<Sliding> {
    let valid = |pair: [i32; 2]| pair.iter().all(|size| (1..1 << 16).contains(size));
    let window = layer.options.window.filter(|window| valid(window.stride) && valid(window.dilation));
    let window = window.ok_or("its stride or dilation is out of range")?;
    let [stride, dilation] = [window.stride, window.dilation].map(|pair| pair.map(|size| size as usize));
    Ok(Sliding { stride, dilation, same: window.same })
}

/// The loops are batch, row, column, group and unit; then the kernel's row, column and depth.
fn slide<'b>(
    layer: &Layer<'b>,
    image: Value<'b>,
    kernel: Indexed<'b>,
    shape: [usize; 5],
    [stride, dilation]: [[usize; 2]; 2],
) -> Value<'b> {
    let (sizes, groups) = (image.shape(), shape[3]);
    let mut subscripts = Subscript::loops([0, 1, 2, 3, 7]);
    for axis in 0..2 {
        subscripts[axis + 1] = Subscript::sum([(axis + 1, stride[axis]), (axis + 5, dilation[axis])]);
    }
    let grouped = image.reshape(&[sizes[0], sizes[1], sizes[2], groups, sizes[3] / groups]);
    contract(layer.builder, [(grouped, subscripts), kernel], &shape, 3).reshape(layer.result.shape)
}

/// `input` and `bias` are positions among the operator's inputs, and `axis` is that of the weights' channels.
fn requantized<'b>(
    layer: &Layer<'b>,
    [input, bias]: [usize; 2],
    axis: usize,
    x: Value<'b>,
    contract: impl Fn(Value<'b>) -> Value<'b>,
) -> Result<Value<'b>> {
    let (from, to, limits) = (layer.input(input)?.affine()?, layer.result.affine()?, layer.limits()?);
    if from.zero_point != 0 && layer.name != "FULLY_CONNECTED" {
        return Err("its input has a zero point, and its result is int16".into());
    }
    let mut channels = Channels::default();
    channels.add([from, to], (layer.input(1)?, axis), layer.optional(bias))?;
    Ok(channels.apply(layer.builder, x, contract, |steps| to.store_within(steps, limits)))
}
