//! `coralnpu-crt FOLDER`: writes the start-up code and the linker scripts that the packages ship.

use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

fn main() -> ExitCode {
    let folder = env::args_os().nth(1).map(PathBuf::from).filter(|folder| folder.is_dir());
    let Some(folder) = folder else {
        eprintln!("usage: coralnpu-crt EXISTING_FOLDER");
        return ExitCode::from(2);
    };
    for (name, contents) in coralnpu_link::crt::files() {
        let path = folder.join(name);
        if let Err(error) = fs::write(&path, contents) {
            eprintln!("coralnpu-crt: {}: {error}", path.display());
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
