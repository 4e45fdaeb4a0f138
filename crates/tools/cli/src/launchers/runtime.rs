//! `iree-run-module`, with the `coralnpu` device and its flags, and with `check.*` operations judged.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{become_tool, ending};
use crate::arguments::{ToolFlags, joined};
use crate::error::{AtPath, Result};
use crate::files::read_file;
use crate::interrupt;
use crate::process::{print_err, print_out};
use crate::runner::checks;
use crate::runner::flags::{expand_flagfiles, host_devices, is_too_long, passable, take_settings, unquoted};
use crate::scratch::Scratch;
use crate::toolchain::{RUNTIME, Tools, library};

const DRIVER: &str = "        coralnpu: Coral NPU (RISC-V 32)\n";
const DEVICE: &str = "coralnpu://\n";
const DEVICE_DUMP: &str = "# --device=coralnpu://\n#   Coral NPU (RISC-V 32)\n";

pub fn run(mut tool: Command, arguments: &ToolFlags) -> Result<()> {
    let mut arguments = ToolFlags::new(expand_flagfiles(arguments.words())?);
    // A module needs nothing of the compiler's plugin, which scripts name for every tool.
    arguments.values("--plugin")?;
    // A question is answered whatever the settings.
    let settings = take_settings(&mut arguments);
    let mut words = host_devices(&arguments.values("--device")?);
    if let Some(answered) = arguments.words().iter().find_map(|word| answer(&mut tool, word)) {
        return answered;
    }
    tool.envs(settings?.variables());
    let loads_runtime = |word: &OsString| {
        word.to_str().is_some_and(|word| word.starts_with("--executable_plugin=") && word.contains(RUNTIME))
    };
    if !arguments.words().iter().any(loads_runtime) {
        words.push(joined("--executable_plugin=", library(RUNTIME)?));
    }
    let mut modules: Vec<_> = arguments.values("--module")?.into_iter().map(module_path).collect();
    words.extend_from_slice(arguments.words());
    let module_flag = |module: &PathBuf| joined("--module=", module);
    let is_piped = |module: &PathBuf| module == "-";
    let with_checks = |modules: &[PathBuf]| modules.iter().find(|module| checks::are_in(module)).cloned();
    if with_checks(&modules).is_none()
        && !modules.iter().any(is_piped)
        && !words.iter().any(|it| is_too_long(it))
    {
        tool.args(modules.iter().map(module_flag)).args(words);
        return become_tool(tool);
    }

    let scratch = Scratch::new()?;
    let (scratch, piped) = (scratch.path(), scratch.path().join("standard input"));
    if let Some(module) = modules.iter_mut().find(|module| is_piped(module)) {
        fs::write(&piped, read_file(Path::new("/dev/stdin"))?).at(&piped)?;
        module.clone_from(&piped);
    }
    let checked = with_checks(&modules);
    if checked.is_some() {
        modules.insert(0, checks::provider(&Tools::iree()?, scratch)?);
        tool.stderr(Stdio::piped());
    }
    tool.args(modules.iter().map(module_flag)).args(passable(words, scratch)?);
    let (child, _running) = interrupt::spawn(&mut tool).at("iree-run-module")?;
    let finished = child.wait_with_output().at("iree-run-module")?;
    let mut stderr = String::from_utf8_lossy(&finished.stderr).into_owned();
    let verdicts = checks::Verdicts::take(&mut stderr);
    print_err(stderr);
    let failure = checked.and_then(|module| verdicts.error(module.strip_prefix(scratch).unwrap_or(&module)));
    failure.map_or_else(|| ending(finished.status), Err)
}

fn module_path(value: OsString) -> PathBuf {
    OsStr::from_bytes(unquoted(value.as_bytes())).into()
}

/// If `word` asks for a list, prints the stock tool's with our entries added.
fn answer(tool: &mut Command, word: &OsString) -> Option<Result<()>> {
    let ours = match word.to_str()? {
        "--list_devices=coralnpu" => return Some(print_out(DEVICE)),
        "--dump_devices=coralnpu" => return Some(print_out(DEVICE_DUMP)),
        "--list_devices" | "--list_devices=" => DEVICE,
        "--dump_devices" | "--dump_devices=" => DEVICE_DUMP,
        "--list_drivers" | "--list_drivers=" | "--list_drivers=true" => DRIVER,
        "--help" => include_str!("run_module_help.txt"),
        _ => return None,
    };
    let stock = tool.arg(word).stderr(Stdio::inherit()).output().at("iree-run-module");
    Some(stock.and_then(|stock| {
        print_out([&stock.stdout, ours.as_bytes()].concat())?;
        ending(stock.status)
    }))
}
