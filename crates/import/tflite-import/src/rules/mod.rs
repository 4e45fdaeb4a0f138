//! Which operators are lowered here, and by what.

mod elementwise;
mod lookup;
mod lstm;
mod pool;
mod product;
mod reduce;
mod slice;
mod softmax;
mod weighted;

use coralnpu_tflite::Element;

use crate::ir::Value;
use crate::layer::{Layer, Result};

type Test = fn(&Layer) -> bool;
pub type Rule = for<'b> fn(&Layer<'b>) -> Result<Value<'b>>;

/// An operator, the uses of it that the importer must not see, and their lowering.
pub const RULES: &[(&str, Test, Rule)] = &[
    // The importer computes these otherwise than tflite-micro.
    ("AVERAGE_POOL_2D", |layer| layer.result.is(Element::U8), pool::average),
    ("CAST", elementwise::is_miscast, elementwise::cast),
    ("CONV_2D", is_16x8, weighted::convolution),
    ("DEPTHWISE_CONV_2D", is_16x8, weighted::convolution),
    ("FLOOR_MOD", is_float, elementwise::floor_mod),
    ("FULLY_CONNECTED", is_16x8, weighted::dense),
    ("GELU", is_float, elementwise::gelu),
    ("LOG_SOFTMAX", is_float, softmax::logarithm),
    ("LOGISTIC", is_int16, elementwise::sigmoid),
    ("MUL", is_quantized, elementwise::mul),
    ("QUANTIZE", |layer| is_float(layer) && layer.result.is_quantized(), elementwise::quantize),
    ("RELU", elementwise::is_inexact_relu, elementwise::relu),
    ("RELU6", elementwise::is_inexact_relu, elementwise::relu),
    ("RELU_0_TO_1", elementwise::is_inexact_relu, elementwise::relu),
    ("RELU_N1_TO_1", elementwise::is_inexact_relu, elementwise::relu),
    ("RESIZE_BILINEAR", is_int8, lookup::resize_bilinear),
    ("RESIZE_NEAREST_NEIGHBOR", always, lookup::resize_nearest),
    ("ROUND", is_float, elementwise::round),
    ("SOFTMAX", is_int16, softmax::int16),
    ("SOFTMAX", |layer| is_int8(layer) && softmax::has_long_rows(layer), softmax::int8),
    ("SUM", is_quantized, reduce::sum),
    ("TANH", is_int16, elementwise::sigmoid),
    // It refuses these, or crashes on them.
    ("ABS", is_quantized, elementwise::abs),
    ("ARG_MIN", is_quantized, reduce::arg_min),
    ("CONCATENATION", lookup::requantizes, lookup::concatenate),
    ("CUMSUM", is_float, reduce::cumulative_sum),
    ("DIV", is_int8, elementwise::div),
    ("ELU", is_int8, elementwise::elu),
    ("EMBEDDING_LOOKUP", always, lookup::embedding),
    ("EQUAL", elementwise::has_two_scales, elementwise::compare),
    ("FILL", always, lookup::fill),
    ("GREATER", elementwise::has_two_scales, elementwise::compare),
    ("GREATER_EQUAL", elementwise::has_two_scales, elementwise::compare),
    ("L2_NORMALIZATION", is_int8, reduce::normalize),
    ("LESS", elementwise::has_two_scales, elementwise::compare),
    ("LESS_EQUAL", elementwise::has_two_scales, elementwise::compare),
    ("NOT_EQUAL", elementwise::has_two_scales, elementwise::compare),
    ("RSQRT", is_int16, elementwise::rsqrt),
    ("SOFTMAX", |layer| is_int8(layer) && layer.options.factor != 1.0, softmax::int8),
    ("SOFTMAX", |layer| is_float(layer) && layer.options.factor != 1.0, softmax::float),
    ("SQUARED_DIFFERENCE", is_int16, elementwise::squared_difference),
    ("STRIDED_SLICE", slice::is_unusual, slice::strided),
    ("TOPK_V2", always, reduce::top_k),
    ("TRANSPOSE_CONV", is_16x8, weighted::transposed_convolution),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", always, lstm::lstm),
    ("ZEROS_LIKE", is_quantized, lookup::zeros),
    // It drops these, and then has the wrong type.
    ("PAD", lookup::keeps_uint8, lookup::keep),
    ("RESHAPE", lookup::keeps_uint8, lookup::keep),
    ("SLICE", lookup::keeps_uint8, lookup::keep),
    ("SQUEEZE", lookup::keeps_uint8, lookup::keep),
    ("STRIDED_SLICE", lookup::keeps_uint8, lookup::keep),
    ("TILE", lookup::keeps_uint8, lookup::keep),
    ("TRANSPOSE", lookup::keeps_uint8, lookup::keep),
];

pub fn find(layer: &Layer) -> Option<Rule> {
    RULES.iter().find(|(name, applies, _)| *name == layer.name && applies(layer)).map(|&(.., rule)| rule)
}

/// The rule for the fused activation alone, if the importer would misplace a bound of it, or ignore it as a pool's.
pub fn find_activation(layer: &Layer) -> Option<Rule> {
    let is_pool = layer.options.window.is_some_and(|window| window.filter.is_some());
    let bounds = || layer.limits().is_ok_and(|it| layer.result.scalar().is_ok_and(|ty| it != ty.limits()));
    (is_pool && bounds() || elementwise::has_halfway_bound(layer)).then_some(elementwise::activation)
}

fn always(_: &Layer) -> bool {
    true
}

fn is_float(layer: &Layer) -> bool {
    layer.optional(0).is_some_and(|input| input.is(Element::F32))
}

fn is_quantized(layer: &Layer) -> bool {
    layer.optional(0).is_some_and(|input| input.is_quantized())
}

/// Or uint8, which is stored alike.
fn is_int8(layer: &Layer) -> bool {
    is_quantized(layer) && !is_int16(layer)
}

fn is_int16(layer: &Layer) -> bool {
    layer.optional(0).is_some_and(|input| input.is_quantized() && input.is(Element::I16))
}

fn is_16x8(layer: &Layer) -> bool {
    layer.result.is(Element::I16)
        && layer
            .optional(1)
            .is_some_and(|it| it.is(Element::I8) && it.tensor.is_constant() && !it.tensor.is_encoded())
}
