//! Gathers from the IR what the reports tell, and sends them where the flags say. `coralnpu_inspect` lays them out.

pub mod affinity;
pub mod artifacts;
pub mod executables;
pub mod facts;
pub mod kernels;
pub mod placement;
mod source;

use std::io::{self, Write};
use std::path::Path;

use coralnpu_files::{self as files, Named};
use coralnpu_mlir::{Diagnostic, Module};

use crate::options::Destination;

/// The name of the one executable that `--coralnpu-link-executables` makes.
const LINKED: &str = "linked";

fn cannot_write<'m>(module: &'m Module<'_>, what: &str, path: &Path, error: io::Error) -> Diagnostic<'m> {
    module.context().unknown_location().error(format!("cannot write {what} to '{}': {error}", path.display()))
}

/// A name from the user's program, made safe as part of a file's.
fn file_stem(name: &str) -> String {
    format!("{:.200}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// A reader that has left, as `head` does, is no error of the compilation.
fn print(mut stream: impl Write, contents: &[u8]) -> io::Result<()> {
    match stream.write_all(contents).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// If the destination is a path, it is that of a file.
pub fn send<'m>(
    module: &'m Module<'_>,
    what: &str,
    contents: &[u8],
    destination: &Destination,
) -> Result<(), Diagnostic<'m>> {
    let (name, written) = match destination {
        Destination::StandardError => (Path::new("/dev/stderr"), print(io::stderr(), contents)),
        Destination::StandardOutput => (Path::new("/dev/stdout"), print(io::stdout(), contents)),
        Destination::Path(path) => (path.as_path(), files::write(path, contents)),
    };
    written.map_err(|error| cannot_write(module, what, name, error))
}

/// If the destination is a path, it is that of a directory.
fn send_each<'m>(
    module: &'m Module<'_>,
    what: &str,
    reports: &[Named],
    destination: &Destination,
) -> Result<(), Diagnostic<'m>> {
    match destination {
        Destination::Path(directory) => write_into(module, what, directory, reports),
        stream => reports.iter().try_for_each(|(_, contents)| send(module, what, contents, stream)),
    }
}

pub fn write_into<'m>(
    module: &'m Module<'_>,
    what: &str,
    directory: &Path,
    files: &[Named],
) -> Result<(), Diagnostic<'m>> {
    files::write_into(directory, files).map_err(|error| cannot_write(module, what, directory, error))
}
