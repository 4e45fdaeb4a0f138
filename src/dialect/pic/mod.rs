//! The `pic` dialect, which `tablegen/Pic.td` declares, and what its passes need to know of its ops.

mod constraints;
pub mod ops;

use coralnpu_mlir::{Attribute, Elements, Operation, Value};
use coralnpu_pic::limits::MAX_BLUR_RADIUS;
use coralnpu_pic::program::Margin;
use coralnpu_pic::weights::Filter;

use self::ops::*;

/// The attributes of a module that is a program: its first function, and the front end's options.
pub const MAIN: &str = "pic.main";
pub const LEVEL: &str = "pic.level";
pub const PROFILE: &str = "pic.profile";
/// It is also on each image function that is to be tiled.
pub const TILE: &str = "pic.tile";

pub const PADDED: &str = "padded";

const POINTWISE: [&str; 4] = [BRIGHTNESS, INVERT, DIFF, BLEND];
const OTHER_IMAGE_OPS: [&str; 10] =
    [ROTATE, CROP, DILATE, ERODE, CONVOLUTION, SHARPEN, BOX_BLUR, GAUSSIAN_BLUR, EDGE_DETECT, EMBOSS];

/// The most weights of a constant grid. A splat of any size takes only a few bytes to write.
const MAX_GRID_WEIGHTS: usize = 1 << 22;

/// The length of the widest blur.
const MAX_LINE_WEIGHTS: usize = 2 * MAX_BLUR_RADIUS as usize + 1;

/// The operand of a convolution.
pub enum Kernel {
    Grid {
        shape: [usize; 2],
        weights: Vec<f64>,
    },
    Line(Vec<f64>),
    /// From `pic.weights`.
    RunTimeGrid,
    RunTimeLine,
}

/// The op's name, if it maps images to an image.
pub fn image_op_name(op: Operation<'_>) -> Option<&'static str> {
    POINTWISE.into_iter().chain(OTHER_IMAGE_OPS).find(|&name| name == op.name())
}

/// Whether each pixel of the result depends only on that pixel of the operands.
pub fn is_pointwise(op: Operation<'_>) -> bool {
    POINTWISE.contains(&op.name())
}

pub fn is_image(value: Value<'_>) -> bool {
    constraints::is_image(value.ty())
}

/// The op's name without the dialect's.
pub fn mnemonic<'m>(op: Operation<'m>) -> &'m str {
    op.name().trim_start_matches("pic.")
}

pub fn filter_of(op: Operation<'_>) -> Option<Filter> {
    op.name().strip_prefix("pic.").and_then(Filter::named)
}

pub fn constant_of<'m>(value: Value<'m>) -> Option<Attribute<'m>> {
    value.produced_by("arith.constant")?.attribute("value")
}

pub fn integer_of(value: Value<'_>) -> Option<i64> {
    constant_of(value)?.as_integer()
}

/// The margin that a convolution, a dilation or an erosion reads, if it is known before the program runs.
pub fn margin_of(op: Operation<'_>) -> Option<Margin> {
    let window = match op.name() {
        DILATE | ERODE => [2 * usize::try_from(integer_of(op.operands()[1])?).ok()? + 1; 2],
        CONVOLUTION => match op.operands()[1].ty().shape()?[..] {
            [length] => [length; 2],
            [rows, columns] => [rows, columns],
            _ => return None,
        },
        _ => return None,
    };
    let fill = if op.name() == ERODE { u8::MAX } else { 0 };
    (!window.contains(&0)).then(|| Margin::of_window(window, fill))
}

impl Kernel {
    /// `None` if the value is no valid kernel.
    pub fn of(value: Value<'_>) -> Option<Self> {
        match (value.ty().element().to_string().as_str(), &value.ty().dimensions()[..]) {
            ("i32", [Some(3), Some(3)]) => Some(Self::RunTimeGrid),
            ("i32", [None]) => Some(Self::RunTimeLine),
            ("f64", &[Some(rows @ 1..), Some(columns @ 1..)]) => {
                let count = rows.checked_mul(columns).filter(|&count| count <= MAX_GRID_WEIGHTS)?;
                Some(Self::Grid { shape: [rows, columns], weights: floats(value, count)? })
            }
            ("f64", &[Some(length @ ..=MAX_LINE_WEIGHTS)]) => {
                let weights = floats(value, length)?;
                let adds_up = (weights.iter().sum::<f64>() - 1.0).abs() < 1e-9;
                (adds_up && weights.iter().all(|&weight| weight >= 0.0)).then_some(Self::Line(weights))
            }
            _ => None,
        }
    }
}

fn floats(constant: Value<'_>, count: usize) -> Option<Vec<f64>> {
    let (Elements::Splat(bytes) | Elements::Dense(bytes)) = constant_of(constant)?.as_elements()?;
    Some(bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).cycle().take(count).collect())
}
