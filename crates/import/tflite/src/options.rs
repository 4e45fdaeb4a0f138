//! The options of builtin operators, as far as they are read.

use crate::schema;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activation {
    #[default]
    None,
    Relu,
    ReluN1To1,
    Relu6,
    Tanh,
    Other,
}

/// How a convolution or a pool slides. Each pair is height, then width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// `SAME` padding, and not `VALID`.
    pub same: bool,
    pub stride: [i32; 2],
    pub dilation: [i32; 2],
    /// A pool's size. A convolution has that of its weights.
    pub filter: Option<[i32; 2]>,
}

/// How a strided slice reads its bounds. Each mask has a bit for each entry of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Masks {
    pub begin: i32,
    pub end: i32,
    pub ellipsis: i32,
    pub new_axis: i32,
    pub shrink: i32,
    /// Whether each end counts from its beginning.
    pub offset: bool,
}

/// A field that an operator does not have keeps its default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub activation: Activation,
    pub window: Option<Window>,
    pub masks: Masks,
    /// A softmax's beta, or a leaky ReLU's alpha.
    pub factor: f32,
    /// Of a concatenation or a gather.
    pub axis: i32,
    /// Whether a batched product transposes each operand.
    pub adjoint: [bool; 2],
    /// Of a resize.
    pub align_corners: bool,
    pub half_pixel_centers: bool,
    /// Of a cumulative sum.
    pub exclusive: bool,
    pub reverse: bool,
    /// Whether a GELU is the approximation by tanh.
    pub approximate: bool,
    /// Of an LSTM. A clip of 0 is none.
    pub cell_clip: f32,
    pub time_major: bool,
    pub diagonal_recurrent: bool,
}

/// The entry of the fused activation in the vtable of options of type `kind`.
pub(crate) fn activation_entry(kind: schema::Options) -> Option<usize> {
    use schema::Options as Kind;
    let entry = match kind {
        Kind::Conv => schema::Conv::VT_ACTIVATION,
        Kind::Depthwise => schema::Depthwise::VT_ACTIVATION,
        Kind::TransposeConv => schema::TransposeConv::VT_ACTIVATION,
        Kind::Pool => schema::Pool::VT_ACTIVATION,
        Kind::FullyConnected | Kind::Add | Kind::Sub | Kind::Mul | Kind::Div => schema::Fused::VT_ACTIVATION,
        _ => return None,
    };
    Some(entry.into())
}

impl Options {
    pub(crate) fn read(operator: &schema::Operator) -> Self {
        let mut options = Self::default();
        let mut activation = 0;
        let window = |padding: i8, stride, dilation, filter| {
            Some(Window { same: padding == 0, stride, dilation, filter })
        };
        let fused = (operator.options_as_fully_connected())
            .or_else(|| operator.options_as_add())
            .or_else(|| operator.options_as_l2_norm())
            .or_else(|| operator.options_as_sub())
            .or_else(|| operator.options_as_mul())
            .or_else(|| operator.options_as_div());
        if let Some(it) = fused {
            activation = it.activation();
        } else if let Some(it) = operator.options_as_conv() {
            let dilation = [it.dilation_h(), it.dilation_w()];
            options.window = window(it.padding(), [it.stride_h(), it.stride_w()], dilation, None);
            activation = it.activation();
        } else if let Some(it) = operator.options_as_depthwise() {
            let dilation = [it.dilation_h(), it.dilation_w()];
            options.window = window(it.padding(), [it.stride_h(), it.stride_w()], dilation, None);
            activation = it.activation();
        } else if let Some(it) = operator.options_as_transpose_conv() {
            options.window = window(it.padding(), [it.stride_h(), it.stride_w()], [1; 2], None);
            activation = it.activation();
        } else if let Some(it) = operator.options_as_pool() {
            let filter = Some([it.filter_h(), it.filter_w()]);
            options.window = window(it.padding(), [it.stride_h(), it.stride_w()], [1; 2], filter);
            activation = it.activation();
        } else if let Some(it) = operator.options_as_lstm() {
            (options.cell_clip, options.time_major) = (it.cell_clip(), it.time_major());
            options.diagonal_recurrent = it.diagonal_recurrent();
            activation = it.activation();
        } else if let Some(it) = operator.options_as_softmax().or_else(|| operator.options_as_leaky_relu()) {
            options.factor = it.value();
        } else if let Some(it) = operator.options_as_concatenation() {
            (options.axis, activation) = (it.axis(), it.activation());
        } else if let Some(it) = operator.options_as_gather() {
            options.axis = it.axis();
        } else if let Some(it) = operator.options_as_strided_slice() {
            options.masks = Masks {
                begin: it.begin_mask(),
                end: it.end_mask(),
                ellipsis: it.ellipsis_mask(),
                new_axis: it.new_axis_mask(),
                shrink: it.shrink_mask(),
                offset: it.offset(),
            };
        } else if let Some(it) = operator.options_as_batch_matmul() {
            options.adjoint = [it.first(), it.second()];
        } else if let Some(it) = operator.options_as_resize_bilinear() {
            (options.align_corners, options.half_pixel_centers) = (it.third(), it.fourth());
        } else if let Some(it) = operator.options_as_resize_nearest() {
            (options.align_corners, options.half_pixel_centers) = (it.first(), it.second());
        } else if let Some(it) = operator.options_as_cumsum() {
            (options.exclusive, options.reverse) = (it.first(), it.second());
        } else if let Some(it) = operator.options_as_gelu() {
            options.approximate = it.first();
        }
        options.activation = match activation {
            0 => Activation::None,
            1 => Activation::Relu,
            2 => Activation::ReluN1To1,
            3 => Activation::Relu6,
            4 => Activation::Tanh,
            _ => Activation::Other,
        };
        options
    }
}
