//! The one table of operators. The importer, the guard of IREE's importer, `check` and the manual all follow it.

use coralnpu_layers::{Compare, Function, Value, softmax};

use super::Lowering::{Borrowed, Defined, Many, One, Slots};
use super::arithmetic::{compare, function, of_number, of_numbers};
use super::convert::cast;
use super::normalize::by_rows;
use super::pool::global;
use super::quantize::spelled_out;
use super::recurrent::Kind;
use super::reduce::Reduction;
use super::*;
use crate::import::map;

/// Any number of inputs.
pub const ANY: usize = usize::MAX;

/// A row has the fields of an [`Operator`], in their order.
macro_rules! table {
    ($($name:literal, $inputs:expr, $takes:ident, $attributes:literal, $lowering:expr $(, iree $limits:literal)?;)*) => {
        &[$(Operator {
            name: $name,
            inputs: $inputs,
            takes: Takes::$takes,
            attributes: $attributes,
            lowering: $lowering,
            iree: [$(Some($limits),)? None][0],
        }),*]
    };
}

pub static TABLE: &[Operator] = table! {
    "Abs", 1, Numbers, "", One(arithmetic::absolute), iree "";
    "Acos", 1, Floats, "", One(|it| function(it, Function::Acos)), iree "";
    "Acosh", 1, Floats, "", One(|it| function(it, Function::Acosh)), iree "";
    "Add", 2, Numbers, "", One(|it| arithmetic::add(it, 1)), iree "unsigned";
    "AffineGrid", 2, Any, "align_corners", Defined;
    "And", 2, Truths, "", One(|it| arithmetic::logical(it, |a, b| a & b)), iree "";
    "ArgMax", 1, Numbers, "axis keepdims select_last_index", One(|it| reduce::index_of_extreme(it, true)),
        iree "";
    "ArgMin", 1, Numbers, "axis keepdims select_last_index", One(|it| reduce::index_of_extreme(it, false)),
        iree "";
    "Asin", 1, Floats, "", One(|it| function(it, Function::Asin)), iree "";
    "Asinh", 1, Floats, "", One(|it| function(it, Function::Asinh)), iree "";
    "Atan", 1, Floats, "", One(|it| function(it, Function::Atan)), iree "";
    "Atanh", 1, Floats, "", One(|it| function(it, Function::Atanh)), iree "";
    "Attention", 7, Floats,
        "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap softmax_precision",
        Many(attention::attention);
    "AveragePool", 1, Floats, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
        One(pool::average), iree "ceil_mode=0";
    "BatchNormalization", 5, Floats, "epsilon momentum spatial training_mode", Many(normalize::batch),
        iree "training_mode=0 results=1";
    "Bernoulli", 1, Any, "dtype", Borrowed, iree "";
    "BitCast", 1, Any, "to", One(convert::reinterpret);
    "BitShift", 2, Integers, "direction", One(arithmetic::shift);
    "BitwiseAnd", 2, Integers, "", One(|it| of_numbers(it, |a, b| a & b)), iree "unsigned";
    "BitwiseNot", 1, Integers, "", One(|it| of_number(it, |x| !x)), iree "unsigned";
    "BitwiseOr", 2, Integers, "", One(|it| of_numbers(it, |a, b| a | b)), iree "unsigned";
    "BitwiseXor", 2, Integers, "", One(|it| of_numbers(it, |a, b| a ^ b)), iree "unsigned";
    "BlackmanWindow", 1, Any, "output_datatype periodic", Defined, iree "";
    "Cast", 1, Any, "round_mode saturate to", One(|it| cast(it.input(0)?, convert::target(it)?)),
        iree "unsigned";
    "CastLike", 2, Any, "round_mode saturate", One(|it| cast(it.input(0)?, it.input(1)?.element)),
        iree "unsigned";
    "CausalConvWithState", 4, Any, "activation dilation", Defined;
    "Ceil", 1, Floats, "", One(|it| function(it, Function::Ceil)), iree "";
    "Celu", 1, Floats, "alpha", One(activation::apply), iree "";
    "CenterCropPad", 2, Any, "axes", Defined, iree "";
    "Clip", 3, Numbers, "max min", One(arithmetic::clip), iree "";
    "Col2Im", 3, Floats, "dilations pads strides", One(convolution::of_columns);
    "Concat", ANY, Any, "axis", One(slice::concatenate), iree "unsigned";
    "ConcatFromSequence", 1, Any, "axis new_axis", Slots(sequence::concatenate);
    "Constant", 0, Any, "value value_float value_floats value_int value_ints", One(shape::constant),
        iree "unsigned";
    "ConstantOfShape", 1, Integers, "value", One(shape::constant_of_shape), iree "unsigned";
    "Conv", 3, Floats, "auto_pad dilations group kernel_shape pads strides", One(convolution::plain), iree "";
    "ConvInteger", 4, Bytes, "auto_pad dilations group kernel_shape pads strides",
        One(convolution::of_integers), iree "unsigned";
    "ConvTranspose", 3, Floats,
        "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
        One(convolution::transposed), iree "-output_shape auto_pad=NOTSET";
    "Cos", 1, Floats, "", One(|it| function(it, Function::Cos)), iree "";
    "Cosh", 1, Floats, "", One(|it| function(it, Function::Cosh)), iree "";
    "CumProd", 2, Numbers, "exclusive reverse", One(|it| reduce::running(it, 1, |a, b| a * b));
    "CumSum", 2, Numbers, "exclusive reverse", One(|it| reduce::running(it, 0, |a, b| a + b)), iree "";
    "DFT", 3, Floats, "axis inverse onesided", One(spectrum::transform);
    "DepthToSpace", 1, Any, "blocksize mode", One(|it| shape::blocks(it, true)), iree "unsigned";
    "DequantizeLinear", 3, Any, "axis block_size output_dtype", One(quantize::dequantize),
        iree "unsigned block_size=0";
    "Det", 1, Floats, "", One(determinant::determinant);
    "Div", 2, Numbers, "", One(arithmetic::divide), iree "";
    "Dropout", 3, Floats, "ratio seed", Many(shape::dropout), iree "inputs=2";
    "DynamicQuantizeLinear", 1, Floats, "", Many(quantize::quantize_dynamically), iree "unsigned";
    "Einsum", ANY, Numbers, "equation", One(einsum::einsum), iree "";
    "Elu", 1, Floats, "alpha", One(activation::apply), iree "";
    "Equal", 2, Any, "", One(|it| compare(it, Compare::Equal)), iree "unsigned";
    "Erf", 1, Floats, "", One(|it| function(it, Function::Erf)), iree "";
    "Exp", 1, Floats, "", One(|it| function(it, Function::Exp)), iree "";
    "Expand", 2, Any, "", One(shape::expand), iree "unsigned";
    "Expm1", 1, Floats, "", One(|it| function(it, Function::ExpM1));
    "EyeLike", 1, Any, "dtype k", One(shape::eye), iree "unsigned";
    "Flatten", 1, Any, "axis", One(shape::flatten), iree "unsigned";
    "Floor", 1, Floats, "", One(|it| function(it, Function::Floor)), iree "";
    "GRU", 6, Floats,
        "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset",
        Many(|it| recurrent::lower(it, Kind::Gru)),
        iree "-activation_alpha -activation_beta -clip layout=0 -4";
    "Gather", 2, Any, "axis", One(indexing::gather), iree "unsigned";
    "GatherElements", 2, Any, "axis", One(indexing::gather_elements), iree "unsigned";
    "GatherND", 2, Any, "batch_dims", One(indexing::gather_blocks), iree "unsigned";
    "GeGLU", 2, Any, "approximate", Defined;
    "Gelu", 1, Floats, "approximate", One(activation::gelu), iree "";
    "Gemm", 3, Numbers, "alpha beta transA transB", One(products::general), iree "";
    "GlobalAveragePool", 1, Floats, "", One(|it| global(it)?.linear(true)), iree "";
    "GlobalLpPool", 1, Floats, "p", One(pool::global_lp), iree "";
    "GlobalMaxPool", 1, Floats, "", One(|it| global(it)?.extreme(true)), iree "";
    "Greater", 2, Numbers, "", One(|it| compare(it, Compare::Greater)), iree "";
    "GreaterOrEqual", 2, Numbers, "", One(|it| compare(it, Compare::GreaterOrEqual)), iree "";
    "GridSample", 2, Floats, "align_corners mode padding_mode", One(sample::grid);
    "GroupNormalization", 3, Floats, "epsilon num_groups stash_type", One(normalize::group), iree "";
    "GroupedMatMul", 4, Any, "transB", Defined;
    "HammingWindow", 1, Any, "alpha beta output_datatype periodic", Defined;
    "HannWindow", 1, Any, "output_datatype periodic", Defined, iree "";
    "HardSigmoid", 1, Floats, "alpha beta", One(activation::apply), iree "";
    "HardSwish", 1, Floats, "", One(activation::apply), iree "";
    "Hardmax", 1, Floats, "axis", One(|it| by_rows(it, normalize::hardmax)), iree "";
    "Identity", 1, Any, "", Slots(|it| Ok(it.slots.iter().flatten().cloned().collect())), iree "unsigned";
    "If", 1, Truths, "else_branch then_branch", Slots(control::branch), iree "unsigned";
    "InstanceNormalization", 3, Floats, "epsilon", One(normalize::instance), iree "";
    "IsInf", 1, Floats, "detect_negative detect_positive", One(arithmetic::is_infinite), iree "";
    "IsNaN", 1, Floats, "", One(|it| map([it.input(0)?], Element::Bool, |[x]| x.is(Compare::NotEqual, x))),
        iree "";
    "LRN", 1, Floats, "alpha beta bias size", One(pool::local_response), iree "";
    "LSTM", 8, Floats,
        "activation_alpha activation_beta activations clip direction hidden_size input_forget layout",
        Many(|it| recurrent::lower(it, Kind::Lstm)),
        iree "-activation_alpha -activation_beta -clip layout=0 -4 inputs=7 input_forget=0";
    "LayerNormalization", 3, Floats, "axis epsilon stash_type", Many(normalize::layer), iree "";
    "LeakyRelu", 1, Floats, "alpha", One(activation::apply), iree "";
    "Less", 2, Numbers, "", One(|it| compare(it, Compare::Less)), iree "";
    "LessOrEqual", 2, Numbers, "", One(|it| compare(it, Compare::LessOrEqual)), iree "";
    "LinearAttention", 6, Any, "kv_num_heads q_num_heads scale update_rule v_num_heads", Defined;
    "Log", 1, Floats, "", One(|it| function(it, Function::Log)), iree "";
    "Log1p", 1, Floats, "", One(|it| function(it, Function::Log1p));
    "LogCumSumExp", 1, Any, "axis", Defined;
    "LogSoftmax", 1, Floats, "axis", One(|it| by_rows(it, softmax::float_logarithm)), iree "";
    "Loop", ANY, Integers, "body", Slots(control::repeat), iree "unsigned";
    "LpNormalization", 1, Floats, "axis p", One(normalize::lp), iree "";
    "LpPool", 1, Floats, "auto_pad ceil_mode dilations kernel_shape p pads strides", One(pool::lp),
        iree "ceil_mode=0";
    "MatMul", 2, Numbers, "", One(products::matmul), iree "";
    "MatMulInteger", 4, Bytes, "", One(products::of_integers), iree "unsigned";
    "Max", ANY, Numbers, "", One(|it| arithmetic::extreme(it, Value::max)), iree "";
    "MaxPool", 1, Numbers, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
        Many(pool::max), iree "results=1";
    "MaxUnpool", 3, Floats, "kernel_shape pads strides", One(indexing::unpool), iree "";
    "Mean", ANY, Floats, "", One(|it| arithmetic::sum(it, true)), iree "";
    "MeanVarianceNormalization", 1, Any, "axes epsilon", Defined, iree "-epsilon";
    "MelWeightMatrix", 5, Any, "", Borrowed, iree "";
    "Min", ANY, Numbers, "", One(|it| arithmetic::extreme(it, Value::min)), iree "";
    "Mish", 1, Floats, "", One(activation::apply), iree "";
    "Mod", 2, Numbers, "fmod", One(arithmetic::remainder), iree "";
    "Mul", 2, Numbers, "", One(arithmetic::multiply), iree "unsigned";
    "Neg", 1, Numbers, "", One(|it| of_number(it, |x| -x)), iree "";
    "NegativeLogLikelihoodLoss", 3, Any, "ignore_index reduction", Defined;
    "NonMaxSuppression", 5, Any, "center_point_box", Borrowed, iree "inputs=4";
    "NonZero", 1, Any, "", Borrowed, iree "unsigned";
    "Not", 1, Truths, "", One(|it| map([it.input(0)?], Element::Bool, |[x]| !x)), iree "";
    "OneHot", 3, Numbers, "axis", One(indexing::one_hot), iree "";
    "OptionalGetElement", 1, Any, "", Borrowed, iree "";
    "OptionalHasElement", 1, Any, "", Borrowed, iree "";
    "Or", 2, Truths, "", One(|it| arithmetic::logical(it, |a, b| a | b)), iree "";
    "PRelu", 2, Numbers, "", One(activation::parametric_relu), iree "";
    "Pack", 1, Any, "axis bits group_size output_type radix", Defined;
    "Pad", 4, Any, "mode pads value", One(slice::pad), iree "unsigned mode=constant|reflect|edge";
    "Pow", 2, Numbers, "", One(arithmetic::power), iree "floats";
    "QLinearConv", 9, Bytes, "auto_pad dilations group kernel_shape pads strides",
        One(|it| spelled_out(it, &[(0, 1), (3, 0)], (Some(8), 6), convolution::plain));
    "QLinearMatMul", 8, Bytes, "",
        One(|it| spelled_out(it, &[(0, -2), (3, -1)], (None, 6), products::matmul));
    "QuantizeLinear", 3, Numbers, "axis block_size output_dtype precision saturate", One(quantize::quantize),
        iree "unsigned block_size=0 precision=0";
    "RMSNormalization", 2, Floats, "axis epsilon stash_type", One(normalize::root_mean_square);
    "RNN", 6, Floats, "activation_alpha activation_beta activations clip direction hidden_size layout",
        Many(|it| recurrent::lower(it, Kind::Plain)),
        iree "-activation_alpha -activation_beta -clip layout=0 -4";
    "RandomNormal", 0, Any, "dtype mean scale shape", Borrowed, iree "";
    "RandomNormalLike", 1, Any, "dtype mean scale", Borrowed, iree "";
    "RandomUniform", 0, Any, "dtype high low shape", Borrowed, iree "";
    "RandomUniformLike", 1, Any, "dtype high low", Borrowed, iree "";
    "Range", 3, Numbers, "stash_type", One(shape::range), iree "";
    "Reciprocal", 1, Floats, "", One(|it| of_number(it, |x| x.constant(1) / x)), iree "";
    "ReduceL1", 2, Numbers, "axes keepdims noop_with_empty_axes", One(reduce::absolute_sum), iree "";
    "ReduceL2", 2, Numbers, "axes keepdims noop_with_empty_axes",
        One(|it| Reduction::of(it)?.sum(|x| x * x, Some(&|x| x.apply(Function::Sqrt)))), iree "";
    "ReduceLogSum", 2, Floats, "axes keepdims noop_with_empty_axes",
        One(|it| Reduction::of(it)?.sum(|x| x, Some(&|x| x.apply(Function::Log)))), iree "";
    "ReduceLogSumExp", 2, Floats, "axes keepdims noop_with_empty_axes",
        One(|it| Reduction::of(it)?.log_sum_exp());
    "ReduceMax", 2, Any, "axes keepdims noop_with_empty_axes", One(|it| Reduction::of(it)?.extreme(true)),
        iree "";
    "ReduceMean", 2, Numbers, "axes keepdims noop_with_empty_axes", One(|it| Reduction::of(it)?.linear(true)),
        iree "";
    "ReduceMin", 2, Any, "axes keepdims noop_with_empty_axes", One(|it| Reduction::of(it)?.extreme(false)),
        iree "";
    "ReduceProd", 2, Numbers, "axes keepdims noop_with_empty_axes", One(|it| Reduction::of(it)?.product()),
        iree "";
    "ReduceSum", 2, Numbers, "axes keepdims noop_with_empty_axes", One(|it| Reduction::of(it)?.linear(false)),
        iree "";
    "ReduceSumSquare", 2, Numbers, "axes keepdims noop_with_empty_axes",
        One(|it| Reduction::of(it)?.sum(|x| x * x, None)), iree "";
    "Relu", 1, Numbers, "", One(activation::relu), iree "";
    "Reshape", 2, Any, "allowzero", One(shape::reshape), iree "unsigned";
    "Resize", 4, Any,
        "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
        One(resize::resize), iree "antialias=0 -axes exclude_outside=0 keep_aspect_ratio_policy=stretch";
    "ReverseSequence", 2, Any, "batch_axis time_axis", One(indexing::reverse_sequence), iree "unsigned";
    "RotaryEmbedding", 4, Floats, "interleaved num_heads rotary_embedding_dim", One(attention::rotary),
        iree "";
    "Round", 1, Floats, "", One(|it| function(it, Function::RoundEven)), iree "";
    "STFT", 4, Floats, "onesided", One(spectrum::of_frames);
    "Scan", ANY, Any,
        "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
        Slots(control::scan),
        iree "-scan_input_axes -scan_input_directions -scan_output_axes -scan_output_directions";
    "Scatter", 3, Any, "axis", One(indexing::scatter_elements), iree "unsigned";
    "ScatterElements", 3, Any, "axis reduction", One(indexing::scatter_elements),
        iree "reduction=none|add|mul|max|min";
    "ScatterND", 3, Any, "reduction", One(indexing::scatter_blocks), iree "reduction=none|add|mul|max|min";
    "Selu", 1, Floats, "alpha gamma", One(activation::apply), iree "";
    "SequenceAt", 2, Any, "", Slots(sequence::at), iree "unsigned";
    "SequenceConstruct", ANY, Any, "", Slots(sequence::construct), iree "unsigned";
    "SequenceEmpty", 0, Any, "dtype", Slots(sequence::construct), iree "unsigned";
    "SequenceErase", 2, Any, "", Slots(sequence::erase), iree "unsigned";
    "SequenceInsert", 3, Any, "", Slots(sequence::insert), iree "unsigned";
    "SequenceLength", 1, Any, "", Slots(sequence::length), iree "unsigned";
    "SequenceMap", ANY, Any, "body", Defined, iree "";
    "Shape", 1, Any, "end start", One(shape::shape), iree "unsigned";
    "Shrink", 1, Floats, "bias lambd", One(activation::apply), iree "";
    "Sigmoid", 1, Floats, "", One(activation::apply), iree "";
    "Sign", 1, Numbers, "", One(arithmetic::sign), iree "";
    "SimplifiedLayerNormalization", 2, Floats, "axis epsilon stash_type", One(normalize::root_mean_square),
        iree "";
    "Sin", 1, Floats, "", One(|it| function(it, Function::Sin)), iree "";
    "Sinh", 1, Floats, "", One(|it| function(it, Function::Sinh)), iree "";
    "Size", 1, Any, "", One(|it| it.vector(&[it.input(0)?.count() as i64]).reshape(&[])), iree "unsigned";
    "Slice", 5, Any, "axes ends starts", One(slice::slice), iree "unsigned";
    "Softmax", 1, Floats, "axis", One(normalize::softmax), iree "";
    "SoftmaxCrossEntropyLoss", 3, Any, "ignore_index reduction", Defined;
    "Softplus", 1, Floats, "", One(activation::apply), iree "";
    "Softsign", 1, Floats, "", One(activation::apply), iree "";
    "SpaceToDepth", 1, Any, "blocksize mode", One(|it| shape::blocks(it, false)), iree "unsigned mode=DCR";
    "Split", 2, Any, "axis num_outputs split", Many(slice::split), iree "unsigned";
    "SplitToSequence", 2, Any, "axis keepdims", Slots(sequence::split), iree "unsigned";
    "Sqrt", 1, Floats, "", One(|it| function(it, Function::Sqrt)), iree "";
    "Squeeze", 2, Any, "axes", One(shape::squeeze), iree "unsigned";
    "Sub", 2, Numbers, "", One(|it| arithmetic::add(it, -1)), iree "unsigned";
    "Sum", ANY, Floats, "", One(|it| arithmetic::sum(it, false)), iree "";
    "SwiGLU", 2, Any, "alpha", Defined;
    "Swish", 1, Floats, "alpha", One(activation::apply);
    "Tan", 1, Floats, "", One(|it| function(it, Function::Tan)), iree "";
    "Tanh", 1, Floats, "", One(activation::apply), iree "";
    "TensorScatter", 3, Any, "axis mode", One(indexing::update_cache);
    "TfIdfVectorizer", 1, Any,
        "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s",
        Borrowed, iree "";
    "ThresholdedRelu", 1, Floats, "alpha", One(activation::apply), iree "";
    "Tile", 2, Any, "", One(shape::tile), iree "unsigned";
    "TopK", 2, Numbers, "axis k largest sorted", Many(reduce::top), iree "";
    "Transpose", 1, Any, "perm", One(shape::transpose), iree "unsigned";
    "Trilu", 2, Any, "upper", One(shape::triangle), iree "unsigned";
    "Unpack", 2, Any, "axis bits group_size radix", Defined;
    "Unsqueeze", 2, Any, "axes", One(shape::unsqueeze), iree "unsigned";
    "Upsample", 2, Any, "mode scales", One(resize::resize), iree "";
    "Where", 3, Truths, "", One(arithmetic::select), iree "unsigned";
    "Xor", 2, Truths, "", One(|it| arithmetic::logical(it, |a, b| a ^ b)), iree "";
    "ai.onnx.preview::FlexAttention", 3, Any, "prob_mod scale score_mod", Defined;
    "com.microsoft::DequantizeLinear", 3, Any, "axis", One(quantize::dequantize), iree "unsigned";
    "com.microsoft::DynamicQuantizeLSTM", 12, Floats,
        "activation_alpha activation_beta activations clip direction hidden_size input_forget",
        Many(recurrent::hybrid_lstm);
    "com.microsoft::FusedMatMul", 2, Floats, "alpha transA transB transBatchA transBatchB",
        One(products::fused), iree "alpha=1 transBatchA=0 transBatchB=0";
    "com.microsoft::Gelu", 1, Floats, "", One(activation::gelu), iree "";
    "com.microsoft::GroupQueryAttention", 9, Any,
        "do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale smooth_softmax softcap",
        Borrowed, iree "local_window_size=-1 rotary_interleaved=0 smooth_softmax=0 softcap=0";
    "com.microsoft::MatMulNBits", 6, Floats, "K N accuracy_level bits block_size", One(products::of_packed),
        iree "unsigned inputs=4";
    "com.microsoft::QGemm", 9, Bytes, "alpha transA transB", One(products::quantized_general);
    "com.microsoft::QLinearAdd", 8, Bytes, "",
        One(|it| spelled_out(it, &[(0, 0), (3, 0)], (None, 6), |it| arithmetic::add(it, 1)));
    "com.microsoft::QLinearAveragePool", 5, Bytes,
        "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
        One(|it| spelled_out(it, &[(0, 0)], (None, 3), |it| pool::in_either_layout(it, pool::average)));
    "com.microsoft::QLinearConcat", ANY, Floats, "axis", One(slice::concatenate_quantized);
    "com.microsoft::QLinearGlobalAveragePool", 5, Bytes, "channels_last",
        One(|it| spelled_out(it, &[(0, 0)], (None, 3), |it| pool::in_either_layout(it, |it| global(it)?.linear(true))));
    "com.microsoft::QLinearLeakyRelu", 5, Bytes, "alpha",
        One(|it| spelled_out(it, &[(0, 0)], (None, 3), activation::apply));
    "com.microsoft::QLinearMul", 8, Bytes, "",
        One(|it| spelled_out(it, &[(0, 0), (3, 0)], (None, 6), arithmetic::multiply));
    "com.microsoft::QLinearSigmoid", 5, Bytes, "",
        One(|it| spelled_out(it, &[(0, 0)], (None, 3), activation::apply));
    "com.microsoft::QLinearSoftmax", 5, Bytes, "axis opset",
        One(|it| spelled_out(it, &[(0, 0)], (None, 3), normalize::softmax));
    "com.microsoft::QuantizeLinear", 3, Floats, "axis", One(quantize::quantize), iree "unsigned";
    "com.microsoft::QuickGelu", 1, Floats, "alpha", One(activation::quick_gelu);
    "com.microsoft::RotaryEmbedding", 4, Floats,
        "interleaved is_packed_batching num_heads rotary_embedding_dim scale", One(attention::rotary_of_onnxruntime);
    "com.microsoft::SkipSimplifiedLayerNormalization", 4, Floats, "epsilon",
        Many(normalize::skip_root_mean_square), iree "";
};
