//! Real data on its way into a model and out of it: pictures, sounds and floats become the tensors that it takes, and
//! its results become real values and classes. What would be a guess is asked for by the name of its flag.

pub mod array;
pub mod classes;
mod fitting;
pub mod labels;
mod picture;
pub mod port;
pub mod results;
mod sound;

use coralnpu_pic_run::Pixels;

pub use self::fitting::{Fitting, FittingFlags};
pub use self::port::{Fitted, Port};
use self::sound::Sound;
use crate::formats::{npy, npz};
use crate::tensor::Tensor;

/// The contents of a user's file.
pub enum Datum {
    Array(Tensor),
    Archive(Vec<(String, Tensor)>),
    Picture(Pixels),
    Sound(Sound),
}

/// Why a datum cannot become an input.
#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    /// Each flag, with what it would settle.
    #[error("needs {}", .0.join("; and "))]
    Flags(Vec<String>),
    #[error("{0}")]
    Other(String),
}

impl Datum {
    /// The contents decide the format. The error is the cause.
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        if bytes.starts_with(npy::MAGIC) {
            npy::read_tensor(bytes).map(Self::Array).map_err(|cause| cause.to_string())
        } else if bytes.starts_with(npz::MAGIC) {
            npz::read(bytes).map(Self::Archive)
        } else if bytes.starts_with(sound::MAGIC) && bytes.get(8..12) == Some(b"WAVE") {
            Sound::read(bytes).map(Self::Sound)
        } else if coralnpu_pic_run::is_image(bytes) {
            let pixels = coralnpu_pic_run::decode_image(bytes);
            pixels.map(Self::Picture).map_err(|cause| format!("cannot be read: {cause}"))
        } else {
            Err("is damaged, or is not a NumPy file, a PNG or JPEG picture or a WAV sound".into())
        }
    }

    /// A tensor of the port's type, or a stack of them for successive calls.
    pub fn fit(&self, port: &Port, fitting: &Fitting) -> Result<Fitted, Misfit> {
        match self {
            Self::Array(tensor) => array::fit(tensor, port, fitting),
            Self::Picture(pixels) => picture::fit(pixels, port, fitting),
            Self::Sound(sound) => sound.fit(port, fitting),
            Self::Archive(arrays) => match &arrays[..] {
                [(_, only)] => array::fit(only, port, fitting),
                _ => Err(Misfit::Other(format!("holds several arrays: {}", npz::names(arrays)))),
            },
        }
    }
}
