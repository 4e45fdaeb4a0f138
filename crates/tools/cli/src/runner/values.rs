//! The `--input` and `--expected_output` values of a run. Files are checked here, where errors can name them.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::arguments::{Arguments, joined};
use crate::error::{AtPath, Error, Result};
use crate::files::read_file;
use crate::formats::npy;

/// One value of the function.
pub struct Value {
    /// The flag for the host.
    pub flag: OsString,
    /// The flag as the user wrote it.
    pub origin: String,
}

/// Takes each `flag` out of `arguments`. Each NumPy array becomes a raw file in `scratch`.
///
/// As in the host, `@x.npy` is a file's first array, `+x.npy` its next one, and `*x.npy` all that are left.
pub fn take(arguments: &mut Arguments, flag: &str, scratch: &Path) -> Result<Vec<Value>> {
    let mut values = Vec::new();
    let mut next_array: Vec<(PathBuf, usize)> = Vec::new();
    for text in arguments.values(flag)? {
        let origin = format!("{flag}={}", text.to_string_lossy());
        let Some((mode, path)) = numpy_file(&text) else {
            check_other(flag, &text)?;
            values.push(Value { flag: joined(format!("{flag}="), &text), origin });
            continue;
        };
        let arrays = npy::read(&read_file(path)?).map_err(|cause| Error::file(path, cause))?;
        let next = next_array.iter().rfind(|(file, _)| file == path).map_or(0, |(_, next)| *next);
        let range = match mode {
            b'@' => 0..1,
            b'+' => next..next + 1,
            _ => next..arrays.len(),
        };
        next_array.push((path.to_owned(), range.end));
        for array in arrays.get(range).ok_or_else(|| Error::file(path, "has no more arrays"))? {
            let copy = scratch.join(format!("{}{}.bin", flag.trim_start_matches('-'), values.len()));
            fs::write(&copy, &array.data).at(&copy)?;
            let flag = joined(format!("{flag}={}=@", array.host_type), copy);
            values.push(Value { flag, origin: origin.clone() });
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

/// Checks the file of a raw value such as `2x2xi32=@x.bin`, and catches a file name without its `@`.
fn check_other(flag: &str, text: &OsStr) -> Result<()> {
    let bytes = text.as_bytes();
    if let Some(equals) = bytes.windows(2).position(|pair| pair == b"=@") {
        let path = Path::new(OsStr::from_bytes(&bytes[equals + 2..]));
        path.metadata().at(path)?;
    } else if is_numpy_name(Path::new(text)) {
        return Err(Error::Usage(format!("a file needs an @, as in {flag}=@{}", text.to_string_lossy())));
    }
    Ok(())
}
