//! Builds the driver that makes Spike an [`Oracle`].

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use coralnpu_stats::settings::cache_folder;

use crate::{Error, Oracle};

const SOURCE: &str = include_str!("../spike_driver.cc");

/// The driver reaches into Spike's classes, which change between versions.
const VERSION: &str = "0.0.5.dev20";

/// Prints the wheel's version and the folder of its headers and library, without loading the library.
const FIND_WHEEL: &str = "from importlib.metadata import distribution; \
    spike = distribution('spike'); print(spike.version, spike.locate_file('riscv/data'))";

impl Oracle {
    /// Starts the Spike that a Python has installed. The driver is built once, in the user's cache.
    pub fn spike() -> Result<Self, Error> {
        let wheel = find_wheel()?;
        let mut hasher = DefaultHasher::new();
        (SOURCE, &wheel).hash(&mut hasher);
        let cache =
            cache_folder().ok_or_else(|| Error::Spike("neither XDG_CACHE_HOME nor HOME is set".into()))?;
        let driver = cache.join(format!("spike-driver-{:x}", hasher.finish()));
        // A cache that has the driver is only read.
        if let Ok(oracle) = Self::start_driver(&driver) {
            return Ok(oracle);
        }
        let failed = |error| Error::Io(format!("build Spike's driver in {}", cache.display()), error);
        fs::create_dir_all(&cache).map_err(failed)?;
        // Programs that start together wait here for the one that builds.
        let lock = File::create(driver.with_extension("lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        Self::start_driver(&driver).or_else(|_| {
            // A file with no name, so that an interrupted build does not leave it behind.
            let mut source = tempfile::tempfile_in(&cache).map_err(failed)?;
            source.write_all(SOURCE.as_bytes()).and_then(|()| source.rewind()).map_err(failed)?;
            let partial = driver.with_extension("partial");
            compile(source, &wheel, &partial).inspect_err(|_| _ = fs::remove_file(&partial))?;
            fs::rename(partial, &driver).map_err(failed)?;
            Self::start_driver(&driver)
        })
    }

    /// Fails unless the driver answers a run of no steps, which one that is cut short does not.
    fn start_driver(driver: &Path) -> Result<Self, Error> {
        let mut oracle = Self::start(driver)?;
        oracle.resume(0, 0).map_err(|error| Error::Io(format!("talk to {}", driver.display()), error))?;
        Ok(oracle)
    }
}

/// Asks the `python3` on `PATH`, and then the one beside IREE.
fn find_wheel() -> Result<String, Error> {
    let beside_iree = env::var_os("CORALNPU_IREE_BIN").map(|bin| Path::new(&bin).join("python3"));
    let folder = ["python3".into()].into_iter().chain(beside_iree).find_map(|python| {
        let answer = output(Command::new(python).args(["-c", FIND_WHEEL])).ok()?;
        Some(answer.strip_prefix(VERSION)?.strip_prefix(' ')?.to_owned())
    });
    folder
        .ok_or_else(|| Error::Spike(format!("python3 does not have it; run `pip install spike=={VERSION}`")))
}

fn compile(source: File, wheel: &str, program: &Path) -> Result<String, Error> {
    let mut command = Command::new(env::var_os("CXX").unwrap_or_else(|| "c++".into()));
    // With the other string ABI the driver links, and then reads the wrong fields of Spike's classes.
    command.args(["-std=c++20", "-O1", "-D_GLIBCXX_USE_CXX11_ABI=0"]);
    command.args(["-x", "c++", "-", "-o"]).arg(program).stdin(source);
    command.args([format!("-I{wheel}/include"), format!("-L{wheel}/lib"), format!("-Wl,-rpath,{wheel}/lib")]);
    output(command.arg("-lriscv"))
}

/// What `command` prints, or else its first error.
fn output(command: &mut Command) -> Result<String, Error> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| Error::Io(format!("run {program}"), error))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() {
        return Ok(text(&output.stdout));
    }
    let stderr = text(&output.stderr);
    let cause = stderr.lines().find(|line| line.contains("error")).or(stderr.lines().next());
    Err(Error::Spike(cause.map_or(format!("{program} ended with {}", output.status), str::to_owned)))
}
