//! `coralnpu-crt FOLDER`: writes the start-up code and the linker scripts that the packages ship.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Writes the start-up code and the linker scripts that the packages ship
#[derive(Parser)]
#[command(name = "coralnpu-crt")]
struct Options {
    /// A folder that exists
    folder: PathBuf,
}

fn main() -> ExitCode {
    let Options { folder } = Options::parse();
    for (name, contents) in coralnpu_link::crt::files() {
        let path = folder.join(name);
        if let Err(error) = fs::write(&path, contents) {
            eprintln!("coralnpu-crt: {}: {error}", path.display());
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
