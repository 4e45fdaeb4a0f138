//! The table from each operator to its lowering.

mod activation;
mod arithmetic;
mod compare;
mod complex;
mod control;
mod convert;
mod custom;
mod decode;
mod detection;
mod fourier;
mod lookup;
mod normalize;
mod recurrent;
mod reduce;
mod shape;
mod signal;
mod slice;
mod spatial;
mod stablehlo;
mod variable;
mod weighted;

use coralnpu_layers::{Compare, Fault, Function, Result, Tensor, Value};

use self::Lowering::{Foreign, Many, Moves, One, Slots, Splits};
use crate::import::{Call, Slot};
use crate::{Code, Operator};

/// A function from an operator to its results.
#[derive(Clone, Copy)]
pub(crate) enum Lowering {
    One(for<'b> fn(&Call<'b>) -> Result<Tensor<'b>>),
    Many(for<'b> fn(&Call<'b>) -> Result<Vec<Tensor<'b>>>),
    /// These two only move elements, so they work on each part of a paired type by itself.
    Moves(for<'b> fn(&Call<'b>) -> Result<Tensor<'b>>),
    Splits(for<'b> fn(&Call<'b>) -> Result<Vec<Tensor<'b>>>),
    /// Its results may be handles of variables.
    Slots(for<'b> fn(&Call<'b>) -> Result<Vec<Slot<'b>>>),
    /// It stands for code that was compiled for this other processor.
    Foreign(&'static str),
}

/// Starts the refusal of a [`Foreign`] operator, which has its own remedy.
pub(crate) const FOREIGN: &str = "the model was compiled for another NPU";

/// Builtin operators by their names, and custom ones by their codes.
static TABLE: &[(&str, Lowering)] = &[
    ("ABS", One(activation::abs)),
    ("ADD", One(|call| arithmetic::add(call, false))),
    ("ADD_N", One(arithmetic::add_all)),
    ("ARG_MAX", One(|call| reduce::index_of_extreme(call, true))),
    ("ARG_MIN", One(|call| reduce::index_of_extreme(call, false))),
    ("ASSIGN_VARIABLE", Many(variable::assign)),
    ("ATAN2", One(|call| arithmetic::of_floats(call, Value::atan2))),
    ("AVERAGE_POOL_2D", One(spatial::average_pool)),
    ("BATCH_MATMUL", One(weighted::batch_matmul)),
    ("BATCH_TO_SPACE_ND", Moves(spatial::batch_to_space)),
    ("BITCAST", One(convert::bitcast)),
    ("BITWISE_XOR", One(|call| arithmetic::of_integers(call, |a, b| a ^ b))),
    ("BROADCAST_ARGS", One(shape::broadcast_args)),
    ("BROADCAST_TO", Moves(|call| Ok(call.value(0)?.broadcast_to(&call.sizes(1, "shape")?)))),
    ("BUCKETIZE", One(compare::bucketize)),
    ("CALL_ONCE", Many(control::call_once)),
    ("CAST", One(convert::cast)),
    ("CEIL", One(|call| activation::function(call, Function::Ceil))),
    ("CIRCULAR_BUFFER", One(variable::circular_buffer)),
    ("COMPLEX_ABS", One(convert::magnitude)),
    ("CONCATENATION", Moves(shape::concatenate)),
    ("CONV_2D", One(weighted::convolution)),
    ("CONV_3D", One(weighted::convolution_3d)),
    ("COS", One(|call| activation::function(call, Function::Cos))),
    ("CUMSUM", One(reduce::cumulative_sum)),
    ("DENSIFY", One(|call| call.value(0))),
    ("DEPTHWISE_CONV_2D", One(weighted::depthwise)),
    ("DEPTH_TO_SPACE", Moves(spatial::depth_to_space)),
    ("DEQUANTIZE", One(|call| call.input(0)?.reals())),
    ("DIV", One(arithmetic::div)),
    ("DYNAMIC_UPDATE_SLICE", Moves(slice::update)),
    ("ELU", One(activation::elu)),
    ("EMBEDDING_LOOKUP", One(lookup::embedding)),
    ("EQUAL", One(|call| compare::compare(call, Compare::Equal))),
    ("EXP", One(|call| activation::function(call, Function::Exp))),
    ("EXPAND_DIMS", Moves(shape::expand)),
    ("FAKE_QUANT", One(convert::fake_quantize)),
    ("FILL", Moves(|call| Ok(call.value(1)?.reshape(&[]).broadcast_to(&call.sizes(0, "shape")?)))),
    ("FLOOR", One(|call| activation::function(call, Function::Floor))),
    ("FLOOR_DIV", One(arithmetic::floor_div)),
    ("FLOOR_MOD", One(arithmetic::floor_mod)),
    ("FULLY_CONNECTED", One(weighted::dense)),
    ("GATHER", Moves(lookup::gather)),
    ("GATHER_ND", Moves(lookup::gather_blocks)),
    ("GELU", One(activation::gelu)),
    ("GREATER", One(|call| compare::compare(call, Compare::Greater))),
    ("GREATER_EQUAL", One(|call| compare::compare(call, Compare::GreaterOrEqual))),
    ("HARD_SWISH", One(activation::hard_swish)),
    ("IF", Many(control::branch)),
    ("IMAG", One(|call| convert::part(call, 1))),
    ("L2_NORMALIZATION", One(normalize::length)),
    ("L2_POOL_2D", One(spatial::l2_pool)),
    ("LEAKY_RELU", One(activation::leaky_relu)),
    ("LESS", One(|call| compare::compare(call, Compare::Less))),
    ("LESS_EQUAL", One(|call| compare::compare(call, Compare::LessOrEqual))),
    ("LOCAL_RESPONSE_NORMALIZATION", One(normalize::local_response)),
    ("LOG", One(|call| activation::function(call, Function::Log))),
    ("LOGICAL_AND", One(|call| compare::logical(call, |a, b| a & b))),
    ("LOGICAL_NOT", One(|call| Ok(compare::truths(call, 0)?.map(|x| !x)))),
    ("LOGICAL_OR", One(|call| compare::logical(call, |a, b| a | b))),
    ("LOGISTIC", One(|call| activation::sigmoid(call, false))),
    ("LOG_SOFTMAX", One(normalize::log_softmax)),
    ("MAXIMUM", One(|call| compare::extreme(call, true))),
    ("MAX_POOL_2D", One(spatial::max_pool)),
    ("MEAN", One(|call| reduce::sum(call, true))),
    ("MINIMUM", One(|call| compare::extreme(call, false))),
    ("MIRROR_PAD", Moves(slice::mirror_pad)),
    ("MUL", One(arithmetic::mul)),
    ("NEG", One(|call| activation::of_numbers(call, |x| -x))),
    ("NON_MAX_SUPPRESSION_V4", Many(|call| detection::suppress(call, false))),
    ("NON_MAX_SUPPRESSION_V5", Many(|call| detection::suppress(call, true))),
    ("NOT_EQUAL", One(|call| compare::compare(call, Compare::NotEqual))),
    ("ONE_HOT", One(lookup::one_hot)),
    ("PACK", Moves(shape::pack)),
    ("PAD", Moves(slice::pad)),
    ("PADV2", Moves(slice::pad)),
    ("POW", One(arithmetic::pow)),
    ("PRELU", One(activation::prelu)),
    ("QUANTIZE", One(convert::quantize)),
    ("RANGE", One(shape::range)),
    ("RANK", One(shape::rank)),
    ("READ_VARIABLE", One(variable::read)),
    ("REAL", One(|call| convert::part(call, 0))),
    ("REDUCE_ALL", One(|call| reduce::extreme(call, false))),
    ("REDUCE_ANY", One(|call| reduce::extreme(call, true))),
    ("REDUCE_MAX", One(|call| reduce::extreme(call, true))),
    ("REDUCE_MIN", One(|call| reduce::extreme(call, false))),
    ("REDUCE_PROD", One(reduce::product)),
    ("RELU", One(|call| activation::relu(call, [0.0, f32::INFINITY]))),
    ("RELU6", One(|call| activation::relu(call, [0.0, 6.0]))),
    ("RELU_0_TO_1", One(|call| activation::relu(call, [0.0, 1.0]))),
    ("RELU_N1_TO_1", One(|call| activation::relu(call, [-1.0, 1.0]))),
    ("RESHAPE", Moves(shape::reshape)),
    ("RESIZE_BILINEAR", One(spatial::resize_bilinear)),
    ("RESIZE_NEAREST_NEIGHBOR", Moves(|call| spatial::resize(call)?.nearest(call.value(0)?))),
    ("REVERSE_V2", Moves(slice::reverse)),
    ("RFFT2D", One(fourier::of_planes)),
    ("RIGHT_SHIFT", One(arithmetic::right_shift)),
    ("ROUND", One(|call| activation::function(call, Function::RoundEven))),
    ("RSQRT", One(activation::rsqrt)),
    ("SCATTER_ND", One(lookup::scatter)),
    ("SELECT", Moves(|call| compare::select(call, false))),
    ("SELECT_V2", Moves(|call| compare::select(call, true))),
    ("SHAPE", One(shape::shape)),
    ("SIGN", One(|call| activation::of_numbers(call, activation::sign))),
    ("SIN", One(|call| activation::function(call, Function::Sin))),
    ("SLICE", Moves(slice::slice)),
    ("SOFTMAX", One(normalize::softmax)),
    ("SPACE_TO_BATCH_ND", Moves(spatial::space_to_batch)),
    ("SPACE_TO_DEPTH", Moves(spatial::space_to_depth)),
    ("SPARSE_TO_DENSE", One(lookup::sparse_to_dense)),
    ("SPLIT", Splits(slice::split)),
    ("SPLIT_V", Splits(slice::split_unevenly)),
    ("SQRT", One(|call| activation::function(call, Function::Sqrt))),
    ("SQUARE", One(|call| activation::of_numbers(call, |x| x * x))),
    ("SQUARED_DIFFERENCE", One(arithmetic::squared_difference)),
    ("SQUEEZE", Moves(shape::squeeze)),
    ("STABLEHLO_ABS", One(activation::abs)),
    ("STABLEHLO_ADD", One(|call| arithmetic::add(call, false))),
    ("STABLEHLO_AND", One(|call| stablehlo::bitwise(call, |a, b| a & b))),
    ("STABLEHLO_BROADCAST_IN_DIM", Moves(stablehlo::broadcast)),
    ("STABLEHLO_CASE", Many(control::case)),
    ("STABLEHLO_CBRT", One(stablehlo::cube_root)),
    ("STABLEHLO_CLAMP", One(stablehlo::clamp)),
    ("STABLEHLO_COMPARE", One(stablehlo::compare)),
    ("STABLEHLO_COMPOSITE", Slots(control::composite)),
    ("STABLEHLO_CONCATENATE", Moves(stablehlo::concatenate)),
    ("STABLEHLO_CONVERT", One(convert::cast)),
    ("STABLEHLO_CONVOLUTION", One(stablehlo::products::convolution)),
    ("STABLEHLO_COSINE", One(|call| activation::function(call, Function::Cos))),
    ("STABLEHLO_DIVIDE", One(arithmetic::div)),
    ("STABLEHLO_DOT_GENERAL", One(stablehlo::products::dot)),
    ("STABLEHLO_DYNAMIC_SLICE", Moves(stablehlo::indexing::slice)),
    ("STABLEHLO_DYNAMIC_UPDATE_SLICE", Moves(stablehlo::indexing::update)),
    ("STABLEHLO_EXPONENTIAL", One(|call| activation::function(call, Function::Exp))),
    ("STABLEHLO_FLOOR", One(|call| activation::function(call, Function::Floor))),
    ("STABLEHLO_GATHER", Moves(stablehlo::indexing::gather)),
    ("STABLEHLO_IOTA", One(stablehlo::iota)),
    ("STABLEHLO_LOG", One(|call| activation::function(call, Function::Log))),
    ("STABLEHLO_LOGISTIC", One(|call| activation::sigmoid(call, false))),
    ("STABLEHLO_MAXIMUM", One(|call| compare::extreme(call, true))),
    ("STABLEHLO_MINIMUM", One(|call| compare::extreme(call, false))),
    ("STABLEHLO_MULTIPLY", One(arithmetic::mul)),
    ("STABLEHLO_NEGATE", One(|call| activation::of_numbers(call, |x| -x))),
    ("STABLEHLO_OR", One(|call| stablehlo::bitwise(call, |a, b| a | b))),
    ("STABLEHLO_PAD", Moves(stablehlo::pad)),
    ("STABLEHLO_POWER", One(arithmetic::pow)),
    ("STABLEHLO_REDUCE", One(stablehlo::reduce::along)),
    ("STABLEHLO_REDUCE_WINDOW", One(stablehlo::reduce::windows)),
    ("STABLEHLO_REMAINDER", One(arithmetic::rem)),
    ("STABLEHLO_RESHAPE", Moves(|call| Ok(call.value(0)?.reshape(&call.result()?.shape)))),
    ("STABLEHLO_RSQRT", One(activation::rsqrt)),
    ("STABLEHLO_SCATTER", One(stablehlo::indexing::scatter)),
    ("STABLEHLO_SELECT", Moves(|call| compare::select(call, true))),
    ("STABLEHLO_SHIFT_LEFT", One(stablehlo::shift_left)),
    ("STABLEHLO_SLICE", Moves(stablehlo::slice)),
    ("STABLEHLO_SUBTRACT", One(|call| arithmetic::add(call, true))),
    ("STABLEHLO_TANH", One(|call| activation::sigmoid(call, true))),
    ("STABLEHLO_TRANSPOSE", Moves(stablehlo::transpose)),
    ("STABLEHLO_WHILE", Slots(control::repeat)),
    ("STRIDED_SLICE", Moves(slice::strided)),
    ("SUB", One(|call| arithmetic::add(call, true))),
    ("SUM", One(|call| reduce::sum(call, false))),
    ("SVDF", One(recurrent::svdf)),
    ("SignalDelay", One(signal::stream::delay)),
    ("SignalEnergy", One(signal::frame::energy)),
    ("SignalFftAutoScale", Many(signal::frame::auto_scale)),
    ("SignalFilterBank", One(signal::filter_bank::accumulate)),
    ("SignalFilterBankLog", One(signal::gain::logarithm)),
    ("SignalFilterBankSpectralSubtraction", Many(signal::gain::subtract_noise)),
    ("SignalFilterBankSquareRoot", One(signal::filter_bank::square_root)),
    ("SignalFramer", Many(signal::stream::frames)),
    ("SignalIrfft", One(fourier::inverse)),
    ("SignalOverlapAdd", One(signal::stream::overlap_add)),
    ("SignalPCAN", One(signal::gain::normalize)),
    ("SignalRfft", One(fourier::forward)),
    ("SignalStacker", Many(signal::stream::stack)),
    ("SignalWindow", One(signal::frame::window)),
    ("TANH", One(|call| activation::sigmoid(call, true))),
    ("TFLM_DECODE", Many(decode::decode)),
    ("TFLite_Detection_PostProcess", Many(detection::post_process)),
    ("TILE", Moves(|call| Ok(call.value(0)?.tile(&call.sizes(1, "list of repeats")?)))),
    ("TOPK_V2", Many(reduce::top_k)),
    ("TRANSPOSE", Moves(shape::transpose)),
    ("TRANSPOSE_CONV", One(weighted::transposed_convolution)),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", One(recurrent::lstm)),
    ("UNPACK", Splits(slice::unpack)),
    ("VAR_HANDLE", Slots(|call| Ok(vec![Slot::Resource(&call.options.variable)]))),
    ("WHILE", Slots(control::repeat)),
    ("ZEROS_LIKE", Moves(shape::zeros_like)),
    ("edgetpu-custom-op", Foreign("Google's Edge TPU")),
    ("ethos-u", Foreign("Arm's Ethos-U")),
];

/// The names of the operators that import.
pub fn operators() -> impl Iterator<Item = &'static str> {
    TABLE.iter().filter(|(_, lowering)| !matches!(lowering, Foreign(_))).map(|(name, _)| *name)
}

pub(crate) fn find(operator: &Operator) -> Result<Lowering> {
    let (name, is_custom) = (operator.name(), matches!(operator.code, Code::Custom(_)));
    // A custom operator may have any name, that of a builtin one too.
    let row = TABLE.iter().find(|(it, _)| *it == name && Code::named(it) == operator.code);
    match row {
        Some((_, Foreign(npu))) => {
            Err(Fault::unsupported(format!("{FOREIGN}, {npu}. Use the file that its compiler was given")))
        }
        Some(&(_, lowering)) => Ok(lowering),
        None if is_custom => Err(Fault::unsupported("it is a custom operator")),
        None => Err(Fault::unsupported("this operator has no lowering")),
    }
}

impl Lowering {
    pub(crate) fn apply(self, call: Call<'_>) -> Result<Vec<Slot<'_>>> {
        let tensors = match self {
            Slots(lower) => return lower(&call),
            Moves(_) | Splits(_) if call.result()?.is_paired() => {
                let [first, second] = [0, 1].map(|part| self.tensors(&call.for_part(part)));
                first?.into_iter().zip(second?).map(|(a, b)| call.builder.stack(&[a, b], 0)).collect()
            }
            _ => self.tensors(&call)?,
        };
        Ok(tensors.into_iter().map(Slot::Tensor).collect())
    }

    fn tensors<'b>(self, call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
        match self {
            One(lower) | Moves(lower) => Ok(vec![lower(call)?]),
            Many(lower) | Splits(lower) => lower(call),
            Slots(_) | Foreign(_) => Ok(Vec::new()),
        }
    }
}

/// A dimension of a tensor of this `rank`, which counts from the end if it is negative.
fn axis(axis: impl Into<i64>, rank: usize) -> Result<usize> {
    let (axis, rank) = (axis.into(), rank as i64);
    match (-rank..rank).contains(&axis) {
        true => Ok(axis.rem_euclid(rank) as usize),
        false => Err(Fault::invalid(format!("it has the axis {axis} for {rank} dimensions"))),
    }
}
