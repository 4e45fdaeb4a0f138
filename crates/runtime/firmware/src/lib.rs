//! A program as firmware, with no IREE at run time.

#![forbid(unsafe_code)]

use coralnpu_image::Image;

/// A function that is one launch.
pub struct Firmware<'a> {
    /// A C identifier, which starts the name of every file and symbol.
    pub name: &'a str,
    /// Each binding lies at its `arena_offset`. The one without is the state.
    pub image: &'a Image<&'a [u8]>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// What the state holds after a reset. Empty for a model that has none.
    pub state: &'a [u8],
}

/// An input or a result of the function.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    pub shape: Vec<usize>,
    /// NumPy's name for the type of an element.
    pub dtype: String,
    /// A stored value `q` means `scale * (q - zero_point)`.
    pub quantisation: Option<Quantisation>,
    pub arena_offset: u32,
    pub bytes: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Quantisation {
    pub scale: f64,
    pub zero_point: i64,
}

/// The name of a file in the exported folder, and its contents.
pub type File = (String, Vec<u8>);
