//! The makers of input tensors: built in, or functions in the user's file.

use std::fmt;
use std::path::{Path, PathBuf};

use super::iree::Iree;
use super::signature::Signature;
use super::template::Template;
use crate::error::{Error, Result};
use crate::files::read_file;
use crate::formats::vmfb;
use crate::mlir::tokens::Tokens;
use crate::tensor::{Dtype, Tensor, TensorType};

/// A test spells each byte as two characters.
const MAX_TENSOR_BYTES: usize = 64 << 20;

/// How a module describes each of its functions.
const DECLARATION: &str = "sync func ";

const BUILT_IN: [(&str, Pattern); 5] = [
    ("random", Pattern::Random),
    ("positive_random", Pattern::PositiveRandom),
    ("sequential", Pattern::Sequential),
    ("positive_sequential", Pattern::PositiveSequential),
    ("fill", Pattern::Fill),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Random,
    PositiveRandom,
    Sequential,
    PositiveSequential,
    Fill,
}

#[derive(Clone)]
pub enum Generator {
    BuiltIn(Pattern),
    File { path: PathBuf, bytes: Vec<u8> },
}

impl Generator {
    /// A built-in generator, or else a file in `folder`.
    pub fn named(name: &Path, folder: &Path) -> Result<Self> {
        let path = folder.join(name);
        match BUILT_IN.into_iter().find(|(known, _)| name.as_os_str() == *known) {
            Some((_, pattern)) => Ok(Self::BuiltIn(pattern)),
            None if path.exists() => Ok(Self::File { bytes: read_file(&path)?, path }),
            None => {
                let names = BUILT_IN.map(|(name, _)| name).join(", ");
                Err(Error::file(path, format!("is neither a file nor a built-in generator ({names})")))
            }
        }
    }

    /// A tensor of type `ty` from the numbers of an instance's `group`.
    pub fn make(&self, ty: &TensorType, group: &[String], seed: u64, iree: &mut Iree) -> Result<Tensor> {
        let tensor = match self {
            Self::BuiltIn(pattern) => pattern.make(ty.element, group, seed).map_err(Error::Tool)?,
            Self::File { path, bytes } => call(path, bytes, ty, group, iree)?,
        };
        if !ty.admits(&tensor.shape) {
            return Err(Error::Tool(format!(
                "it is a {}, and its generator gave {}",
                ty.in_mlir(),
                tensor.type_name()
            )));
        }
        Ok(tensor)
    }
}

/// Changes when its tensors would.
impl fmt::Display for Generator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(pattern) => {
                f.write_str(BUILT_IN.iter().find(|it| it.1 == *pattern).map_or("", |it| it.0))
            }
            Self::File { bytes, .. } => write!(f, "{:08x}", crc32fast::hash(bytes)),
        }
    }
}

/// Calls the file's function that gives a tensor of the right rank and element type.
fn call(path: &Path, bytes: &[u8], ty: &TensorType, group: &[String], iree: &mut Iree) -> Result<Tensor> {
    let module = if vmfb::has_magic(bytes) {
        vmfb::verify(bytes).map_err(|cause| Error::file(path, cause))?;
        path.to_owned()
    } else {
        let program = Template::read(path)?.normalised(iree)?;
        iree.compile(&program).map_err(|cause| Error::file(path, iree.without_place(&cause)))?
    };
    let contents = String::from_utf8_lossy(&read_file(&module)?).into_owned();
    let mut functions =
        contents.split(DECLARATION).skip(1).filter_map(|it| Signature::read(&mut Tokens::new(it)));
    let suits = |other: &TensorType| (other.element, other.shape.len()) == (ty.element, ty.shape.len());
    let function = functions
        .find(|function| matches!(&function.results[..], [result] if result.ty.as_ref().is_some_and(suits)))
        .ok_or_else(|| Error::file(path, format!("has no function that gives a {}", ty.in_mlir())))?;
    if function.arguments.len() != group.len() {
        let (name, wanted) = (function.name, function.arguments.len());
        return Err(Error::file(
            path,
            format!("@{name} takes {wanted} numbers, and the group has {}", group.len()),
        ));
    }
    let inputs: Vec<_> = group.iter().map(Into::into).collect();
    let results = iree.call(&module, function.name, &inputs, &[ty.element]);
    Ok(results.map_err(|cause| Error::file(path, cause))?.remove(0))
}

impl Pattern {
    fn make(self, element: Dtype, group: &[String], seed: u64) -> std::result::Result<Tensor, String> {
        let (value, sizes) = match (self, group) {
            (Self::Fill, [value, sizes @ ..]) => (&**value, sizes),
            (Self::Fill, []) => return Err("fill takes a value, and then the shape".into()),
            _ => ("0", group),
        };
        let size = |size: &String| size.parse().map_err(|_| format!("{size} is not a size"));
        let shape: Vec<usize> = sizes.iter().map(size).collect::<std::result::Result<_, _>>()?;
        let count = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        if count == 0 || count.saturating_mul(element.bytes()) > MAX_TENSOR_BYTES {
            return Err(format!("a tensor must have from 1 byte to {} MiB", MAX_TENSOR_BYTES >> 20));
        }
        let is_float = element.is_float();
        let fill = match (value.parse::<i64>(), value.parse::<f64>()) {
            (_, Ok(value)) if is_float => element.nearest(value),
            (Ok(value), _) => value as u64,
            _ => return Err(format!("{value} is not a value of {element}")),
        };

        let whole = |value: usize| if is_float { element.nearest(value as f64) } else { value as u64 };
        // Sums of products of 16-bit floats on so coarse a grid are exact in f32, in any order.
        let steps = if element.bytes() == 2 { 64 } else { 1 << 23 };
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bits = |index: usize| match self {
            Self::Random if is_float => {
                element.nearest(f64::from(random.i32(-steps..steps)) / f64::from(steps))
            }
            Self::Random => random.u64(..),
            Self::PositiveRandom if is_float => {
                element.nearest(f64::from(random.i32(steps / 4..2 * steps)) / f64::from(steps))
            }
            Self::PositiveRandom if element == Dtype::I1 => 1,
            Self::PositiveRandom => random.u64(1..=100),
            Self::Sequential => whole(index),
            Self::PositiveSequential => whole(index % 5 + 1),
            Self::Fill => fill,
        };
        let mask = if element == Dtype::I1 { 1 } else { u64::MAX };
        let bytes =
            (0..count).flat_map(|index| (bits(index) & mask).to_le_bytes().into_iter().take(element.bytes()));
        Ok(Tensor { element, bytes: bytes.collect(), shape })
    }
}
