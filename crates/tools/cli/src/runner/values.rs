//! The `--input` and `--expected_output` values of a run. They are checked here, where errors can name
//! them: IREE wraps a number that is out of range, and reads only as much of a file as it needs.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::flags::unquoted;
use super::function::Parameter;
use super::literal;
use crate::arguments::joined;
use crate::data::Datum;
use crate::error::{AtPath, Error, Result};
use crate::files::{MAX_FILE_BYTES, read_file};
use crate::formats::npy;
use crate::seeded::MAX_BYTES;
use crate::tensor::{Dtype, Tensor, TensorType};

/// An error shows no more of a value's numbers.
const MAX_SHOWN_CHARS: usize = 60;

/// One value of the function.
#[derive(Clone)]
pub struct Value {
    /// The flag for IREE.
    pub flag: OsString,
    /// The flag as the user wrote it.
    pub origin: String,
    /// `None` for a bare number, and for a type that only IREE knows.
    pub ty: Option<TensorType>,
    contents: Contents,
}

#[derive(Clone)]
enum Contents {
    /// It has no flag and no type until it is [fitted](super::fit).
    Datum(Arc<Datum>),
    /// Raw bytes, as many as the type has.
    File(PathBuf),
    /// The bytes of every element, of one for all, or of none for zeros.
    Numbers(Vec<u8>),
    /// Left to IREE.
    Text(String),
}

impl Value {
    /// A value that needs no check.
    pub fn made_up(flag: OsString, origin: String) -> Self {
        Self { flag, origin, ty: None, contents: Contents::Text(String::new()) }
    }

    pub fn datum(&self) -> Option<&Datum> {
        if let Contents::Datum(datum) = &self.contents { Some(datum) } else { None }
    }

    pub fn is_file(&self) -> bool {
        matches!(self.contents, Contents::File(_))
    }

    /// The same `--input` with other contents, which are saved at `path`.
    pub fn with_tensor(&self, tensor: &Tensor, path: &Path) -> Result<Self> {
        let flag = joined("--input=", tensor.save(path)?);
        Ok(Self {
            flag,
            origin: self.origin.clone(),
            ty: Some(tensor.ty()),
            contents: Contents::File(path.into()),
        })
    }

    pub fn tensor(&self) -> Result<Tensor> {
        let unknown =
            || self.error("expected @x.npy, TYPE=@x.bin or TYPE=NUMBERS, of a type such as 2x3xf32");
        let ty = self.ty.as_ref().ok_or_else(unknown)?;
        let size = ty.bytes().filter(|&size| size <= MAX_BYTES);
        let size = size.ok_or_else(|| self.error("is larger than the limit of 1 GiB"))?;
        let bytes = match &self.contents {
            Contents::File(path) => fs::read(path).at(path)?,
            Contents::Numbers(bytes) if bytes.is_empty() => vec![0; size],
            Contents::Numbers(bytes) => bytes.repeat(size / bytes.len()),
            Contents::Text(_) | Contents::Datum(_) => return Err(unknown()),
        };
        ty.tensor(bytes).ok_or_else(unknown)
    }

    /// Refuses what IREE would take and misread: integers of the other sign, and a scalar out of range.
    pub fn check(&self, index: usize, parameter: &Parameter) -> Result<()> {
        if let (Contents::Text(text), Some(ty)) = (&self.contents, &parameter.ty)
            && ty.shape.is_empty()
            && text.parse::<f64>().is_ok()
        {
            literal::parse(text, ty).map_err(|cause| self.error(cause))?;
        }
        match (self.ty.as_ref().map(|ty| ty.element), parameter.is_unsigned) {
            (Some(Dtype::Unsigned(bits)), Some(false)) => {
                Err(self.error(format!("is uint{bits}, and input{index} takes signed integers")))
            }
            (Some(Dtype::Integer(bits @ 8..) | Dtype::Signed(bits)), Some(true)) => {
                Err(self.error(format!("is int{bits}, and input{index} takes unsigned integers")))
            }
            _ => Ok(()),
        }
    }

    pub fn error(&self, cause: impl Display) -> Error {
        refusal(&self.origin, cause)
    }
}

fn refusal(origin: &str, cause: impl Display) -> Error {
    Error::Tool(format!("{origin}: {cause}"))
}

/// Reads each value that was `given` for `flag`. Each NumPy array becomes a raw file in `scratch`.
///
/// As in IREE, `@x.npy` is a file's first array, `+x.npy` its next one, and `*x.npy` all that are left.
pub fn read(given: &[OsString], flag: &str, scratch: &Path) -> Result<Vec<Value>> {
    let mut values = Vec::new();
    let mut next_array: Vec<(PathBuf, usize)> = Vec::new();
    for text in given {
        let origin = format!("{flag}={}", abridged(&text.to_string_lossy()));
        let copy = |index: usize| scratch.join(format!("{}{index}.bin", flag.trim_start_matches('-')));
        let Some((mode, path)) = numpy_file(text) else {
            values.push(written_out(flag, text, origin, &copy(values.len()))?);
            continue;
        };
        let bytes = read_file(path)?;
        if flag == "--input" && mode == b'@' && !bytes.starts_with(npy::MAGIC) {
            let contents = Contents::Datum(Datum::read(&bytes).map_err(|it| Error::file(path, it))?.into());
            values.push(Value { flag: OsString::new(), origin, ty: None, contents });
            continue;
        }
        let arrays = npy::read(&bytes).map_err(|cause| Error::file(path, cause))?;
        let next = next_array.iter().rfind(|(file, _)| file == path).map_or(0, |(_, next)| *next);
        let range = match mode {
            b'@' => 0..1,
            b'+' => next..next + 1,
            _ => next..arrays.len(),
        };
        next_array.push((path.to_owned(), range.end));
        for array in arrays.get(range).ok_or_else(|| Error::file(path, "has no more arrays"))? {
            let copy = copy(values.len());
            fs::write(&copy, &array.data).at(&copy)?;
            let flag = joined(format!("{flag}={}=@", array.iree_type), &copy);
            let ty = TensorType::parse(&array.iree_type);
            values.push(Value { flag, origin: origin.clone(), ty, contents: Contents::File(copy) });
        }
    }
    Ok(values)
}

fn numpy_file(text: &OsStr) -> Option<(u8, &Path)> {
    let (&mode, path) = text.as_bytes().split_first()?;
    let path = Path::new(OsStr::from_bytes(path));
    (mode == b'@' || b"+*".contains(&mode) && is_numpy_name(path)).then_some((mode, path))
}

fn is_numpy_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

fn is_data_name(path: &Path) -> bool {
    let is_known = |own: &OsStr| {
        ["npy", "npz", "png", "jpg", "jpeg", "wav"].iter().any(|it| own.eq_ignore_ascii_case(it))
    };
    path.extension().is_some_and(is_known)
}

fn abridged(text: &str) -> String {
    match text.char_indices().nth(MAX_SHOWN_CHARS) {
        Some((end, _)) if !text.contains(['@', '/']) => format!("{}...", &text[..end]),
        _ => text.to_owned(),
    }
}

/// A value such as `2x2xi32=@x.bin`, `2x2xi32=1 2 3 4` or `7`. A raw file is copied to `copy`: it may be a pipe.
fn written_out(flag: &str, text: &OsStr, origin: String, copy: &Path) -> Result<Value> {
    let mut parts = unquoted(text.as_bytes()).splitn(2, |&byte| byte == b'=');
    let (head, rest) = (String::from_utf8_lossy(parts.next().unwrap_or_default()), parts.next());
    // An ampersand asks for a buffer that the function writes.
    let ty =
        TensorType::parse_signless(head.trim().trim_start_matches('&')).filter(|ty| ty.bytes().is_some());
    let mut flag_for_iree = joined(format!("{flag}="), text);
    let contents = match (&ty, rest.unwrap_or_default()) {
        (_, [b'@', path @ ..]) => {
            fs::write(copy, read_raw(Path::new(OsStr::from_bytes(path)), ty.as_ref(), flag)?).at(copy)?;
            flag_for_iree = joined(format!("{flag}={head}=@"), copy);
            Contents::File(copy.to_owned())
        }
        _ if is_data_name(Path::new(text)) => {
            return Err(Error::Usage(format!("a file needs an @, as in {flag}=@{}", text.display())));
        }
        (Some(ty), numbers) if !(ty.element == Dtype::Complex64 && rest.is_some()) => {
            let bytes = literal::parse(&String::from_utf8_lossy(numbers), ty);
            let bytes = bytes.map_err(|cause| refusal(&origin, cause))?;
            // IREE reads truth values only as hexadecimal bytes.
            if ty.element == Dtype::I1 && head.contains('x') && !bytes.is_empty() {
                let all: Vec<_> = bytes.iter().copied().cycle().take(ty.bytes().unwrap_or(0)).collect();
                fs::write(copy, all).at(copy)?;
                flag_for_iree = joined(format!("{flag}={head}=@"), copy);
            }
            Contents::Numbers(bytes)
        }
        _ => Contents::Text(text.to_string_lossy().into_owned()),
    };
    Ok(Value { flag: flag_for_iree, origin, ty, contents })
}

/// The bytes of a raw file, which must be those of `ty` if that is known.
fn read_raw(path: &Path, ty: Option<&TensorType>, flag: &str) -> Result<Vec<u8>> {
    let needed = ty.and_then(TensorType::bytes);
    let limit = needed.map_or(MAX_FILE_BYTES, |needed| MAX_FILE_BYTES.min(needed as u64));
    let (mut bytes, file) = (Vec::new(), File::open(path).at(path)?);
    (&file).take(limit + npy::MAGIC.len() as u64).read_to_end(&mut bytes).at(path)?;
    if bytes.starts_with(npy::MAGIC) {
        let cause = format!("is a NumPy file, and not raw bytes; pass it as {flag}=@{}", path.display());
        return Err(Error::file(path, cause));
    }
    match ty.zip(needed) {
        Some((ty, needed)) if bytes.len() != needed => {
            let size = match file.metadata().at(path)? {
                metadata if metadata.is_file() => metadata.len().to_string(),
                _ if bytes.len() > needed => "more".into(),
                _ => bytes.len().to_string(),
            };
            Err(Error::file(path, format!("has {size} bytes, and {ty} needs {needed}")))
        }
        _ => Ok(bytes),
    }
}
