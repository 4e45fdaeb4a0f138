//! `iree-run-module`, with the `coralnpu` device and its flags.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use super::{become_tool, ending};
use crate::arguments::{Arguments, joined};
use crate::error::{AtPath, Result};
use crate::interrupt;
use crate::process::print_out;
use crate::runner::flags::{expand_flagfiles, is_too_long, passable, take_devices, take_settings};
use crate::scratch::Scratch;
use crate::toolchain::{RUNTIME, library};

const DRIVER: &str = "        coralnpu: Coral NPU (RISC-V 32)\n";
const DEVICE: &str = "coralnpu://\n";
const DEVICE_DUMP: &str = "# --device=coralnpu://\n#   Coral NPU (RISC-V 32)\n";

pub fn run(mut tool: Command, arguments: &Arguments) -> Result<()> {
    let mut arguments = expand_flagfiles(arguments)?;
    // A module needs nothing of the compiler's plugin, which scripts name for every tool.
    arguments.values("--plugin")?;
    // A question is answered whatever the settings.
    let settings = take_settings(&mut arguments);
    let mut words = take_devices(&mut arguments)?;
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
    words.extend_from_slice(arguments.words());

    if words.iter().any(|word| is_too_long(word)) {
        let scratch = Scratch::new()?;
        tool.args(passable(words, scratch.path())?);
        let (mut child, _running) = interrupt::spawn(&mut tool).at("iree-run-module")?;
        return ending(child.wait().at("iree-run-module")?);
    }
    tool.args(words);
    become_tool(tool)
}

/// If `word` asks for a list, prints the stock tool's with our entries added.
fn answer(tool: &mut Command, word: &OsString) -> Option<Result<()>> {
    let ours = match word.to_str()? {
        "--list_devices=coralnpu" => return Some(print_out(DEVICE)),
        "--dump_devices=coralnpu" => return Some(print_out(DEVICE_DUMP)),
        "--list_devices" | "--list_devices=" => DEVICE,
        "--dump_devices" | "--dump_devices=" => DEVICE_DUMP,
        "--list_drivers" | "--list_drivers=" | "--list_drivers=true" => DRIVER,
        "--help" => include_str!("../help/iree-run-module.txt"),
        _ => return None,
    };
    let stock = tool.arg(word).stderr(Stdio::inherit()).output().at("iree-run-module");
    Some(stock.and_then(|stock| {
        print_out([&stock.stdout, ours.as_bytes()].concat())?;
        ending(stock.status)
    }))
}
