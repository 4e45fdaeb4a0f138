//! The options of builtin operators, as far as they are read.

use flatbuffers::Vector;

use super::read::text;
use super::schema;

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

/// How a convolution or a pool slides. Each list is depth, height and width; that of a flat window starts with 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// `SAME` padding, and not `VALID`.
    pub same: bool,
    pub stride: [i32; 3],
    pub dilation: [i32; 3],
    /// A pool's size. A convolution has that of its weights.
    pub filter: [i32; 2],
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
    pub window: Window,
    pub masks: Masks,
    /// The leading numbers of the options, such as an axis, a block's size, a rank, or the subgraphs to call.
    pub numbers: [i32; 2],
    /// The leading truth values, such as `keep_dims`, `align_corners` and `half_pixel_centers`, or `adj_x` and `adj_y`.
    pub flags: [bool; 2],
    /// A softmax's beta, a leaky ReLU's alpha, an LSTM's clips, or the floats of an operator that has several.
    pub reals: Vec<f32>,
    /// A reshape's shape, the axes to squeeze, or the subgraphs to choose from.
    pub list: Option<Vec<i32>>,
    /// The container and the name of a variable.
    pub variable: [String; 2],
    /// The lists and the axes of a StableHLO operator, in the order of the schema. An axis is a list of one.
    pub fields: Vec<Vec<i64>>,
}

impl Options {
    pub fn real(&self, index: usize) -> f32 {
        self.reals.get(index).copied().unwrap_or(0.0)
    }

    pub(super) fn read(operator: &schema::Operator) -> Self {
        let mut options = Self::default();
        let mut activation = 0;
        let flat = |padding: i8, [down, across]: [i32; 2], [rows, columns]: [i32; 2], filter| Window {
            same: padding == 0,
            stride: [1, down, across],
            dilation: [1, rows, columns],
            filter,
        };
        let fused = (operator.options_as_add())
            .or_else(|| operator.options_as_l2_norm())
            .or_else(|| operator.options_as_sub())
            .or_else(|| operator.options_as_mul())
            .or_else(|| operator.options_as_div());
        let numbers = (operator.options_as_gather())
            .or_else(|| operator.options_as_space_to_depth())
            .or_else(|| operator.options_as_depth_to_space())
            .or_else(|| operator.options_as_pack())
            .or_else(|| operator.options_as_unpack())
            .or_else(|| operator.options_as_one_hot())
            .or_else(|| operator.options_as_branch())
            .or_else(|| operator.options_as_repeat())
            .or_else(|| operator.options_as_call_once());
        let flags = (operator.options_as_reducer())
            .or_else(|| operator.options_as_resize_nearest())
            .or_else(|| operator.options_as_mirror_pad())
            .or_else(|| operator.options_as_batch_matmul())
            .or_else(|| operator.options_as_cumsum())
            .or_else(|| operator.options_as_gelu());
        if let Some(it) = fused {
            activation = it.activation();
        } else if let Some(it) = numbers {
            options.numbers = [it.first(), it.second()];
        } else if let Some(it) = flags {
            options.flags = [it.first(), it.second()];
        } else if let Some(it) = operator.options_as_resize_bilinear() {
            options.flags = [it.third(), it.fourth()];
        } else if let Some(it) = operator.options_as_conv() {
            options.window = flat(
                it.padding(),
                [it.stride_h(), it.stride_w()],
                [it.dilation_h(), it.dilation_w()],
                [0; 2],
            );
            activation = it.activation();
        } else if let Some(it) = operator.options_as_depthwise() {
            options.window = flat(
                it.padding(),
                [it.stride_h(), it.stride_w()],
                [it.dilation_h(), it.dilation_w()],
                [0; 2],
            );
            activation = it.activation();
        } else if let Some(it) = operator.options_as_transpose_conv() {
            options.window = flat(it.padding(), [it.stride_h(), it.stride_w()], [1; 2], [0; 2]);
            activation = it.activation();
        } else if let Some(it) = operator.options_as_pool() {
            options.window =
                flat(it.padding(), [it.stride_h(), it.stride_w()], [1; 2], [it.filter_h(), it.filter_w()]);
            activation = it.activation();
        } else if let Some(it) = operator.options_as_conv_3d() {
            options.window = flat(
                it.padding(),
                [it.stride_h(), it.stride_w()],
                [it.dilation_h(), it.dilation_w()],
                [0; 2],
            );
            (options.window.stride[0], options.window.dilation[0]) = (it.stride_d(), it.dilation_d());
            activation = it.activation();
        } else if let Some(it) = operator.options_as_dense() {
            (options.flags, activation) = ([it.keep_dims(), it.weights_format() != 0], it.activation());
        } else if let Some(it) = operator.options_as_lstm() {
            (options.flags, options.reals) =
                ([it.time_major(), it.diagonal_recurrent()], vec![it.cell_clip(), it.projection_clip()]);
            activation = it.activation();
        } else if let Some(it) = operator.options_as_softmax().or_else(|| operator.options_as_leaky_relu()) {
            options.reals = vec![it.value()];
        } else if let Some(it) = operator.options_as_concatenation().or_else(|| operator.options_as_svdf()) {
            (options.numbers[0], activation) = (it.number(), it.activation());
        } else if let Some(it) = operator.options_as_reshape().or_else(|| operator.options_as_squeeze()) {
            options.list = it.values().map(Vec::from_iter);
        } else if let Some(it) = operator.options_as_bucketize() {
            options.reals = it.values().into_iter().flatten().collect();
        } else if let Some(it) = operator.options_as_normalization() {
            (options.numbers[0], options.reals) = (it.radius(), vec![it.bias(), it.alpha(), it.beta()]);
        } else if let Some(it) = operator.options_as_fake_quant() {
            (options.numbers[0], options.flags[0], options.reals) =
                (it.bits(), it.narrow(), vec![it.low(), it.high()]);
        } else if let Some(it) = operator.options_as_variable() {
            options.variable = [it.container(), it.name()].map(text);
        } else if let Some(it) = operator.options_as_strided_slice() {
            options.masks = Masks {
                begin: it.begin_mask(),
                end: it.end_mask(),
                ellipsis: it.ellipsis_mask(),
                new_axis: it.new_axis_mask(),
                shrink: it.shrink_mask(),
                offset: it.offset(),
            };
        }
        options.activation = match activation {
            0 => Activation::None,
            1 => Activation::Relu,
            2 => Activation::ReluN1To1,
            3 => Activation::Relu6,
            4 => Activation::Tanh,
            _ => Activation::Other,
        };
        options.read_stablehlo(operator);
        options
    }

    fn read_stablehlo(&mut self, operator: &schema::Operator) {
        let list = |it: Option<Vector<schema::Long>>| it.into_iter().flatten().map(|it| it.value()).collect();
        let one = |it: Option<&schema::Long>| vec![it.map_or(0, |it| it.value())];
        let lists = (operator.stablehlo_as_broadcast())
            .or_else(|| operator.stablehlo_as_slice())
            .or_else(|| operator.stablehlo_as_dynamic_slice())
            .or_else(|| operator.stablehlo_as_pad())
            .or_else(|| operator.stablehlo_as_dot())
            .or_else(|| operator.stablehlo_as_transpose());
        if let Some(it) = lists {
            self.fields = [it.first(), it.second(), it.third(), it.fourth()].map(list).into();
        } else if let Some(it) = operator.stablehlo_as_concatenate().or_else(|| operator.stablehlo_as_iota())
        {
            self.fields = vec![one(it.axis())];
        } else if let Some(it) = operator.stablehlo_as_compare().or_else(|| operator.stablehlo_as_repeat()) {
            self.numbers = [it.first(), it.second()];
        } else if let Some(it) = operator.stablehlo_as_composite() {
            self.numbers[0] = it.subgraph();
        } else if let Some(it) = operator.stablehlo_as_case() {
            self.list = it.values().map(Vec::from_iter);
        } else if let Some(it) = operator.stablehlo_as_reduce() {
            (self.fields, self.numbers[0]) = (vec![list(it.axes())], it.body());
        } else if let Some(it) = operator.stablehlo_as_reduce_window() {
            let lists = [it.sides(), it.strides(), it.input_dilations(), it.dilations(), it.padding()];
            (self.fields, self.numbers[0]) = (lists.map(list).into(), it.body());
        } else if let Some(it) = operator.stablehlo_as_gather() {
            self.fields = [it.within(), it.dropped(), it.mapped()].map(list).into();
            self.fields.extend([one(it.depth_axis()), list(it.sides())]);
        } else if let Some(it) = operator.stablehlo_as_scatter() {
            (self.fields, self.numbers[0]) =
                ([it.within(), it.dropped(), it.mapped()].map(list).into(), it.body());
            self.fields.push(one(it.depth_axis()));
        } else if let Some(it) = operator.stablehlo_as_convolution() {
            self.fields = [it.strides(), it.padding(), it.input_dilations(), it.dilations()].map(list).into();
            self.fields.push(it.reversed().into_iter().flatten().map(i64::from).collect());
            self.fields.extend([one(it.input_batch()), one(it.input_channels()), list(it.input_spatial())]);
            self.fields.extend([
                one(it.weights_channels()),
                one(it.weights_units()),
                list(it.weights_spatial()),
            ]);
            self.fields.extend([
                one(it.result_batch()),
                one(it.result_channels()),
                list(it.result_spatial()),
            ]);
            self.fields.extend([it.groups(), it.batch_groups()].map(one));
        }
    }
}
