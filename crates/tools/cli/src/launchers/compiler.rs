//! Runs `iree-compile` or `iree-opt` on the user's own streams, as if it had been started directly.

use std::ffi::OsString;
use std::fs;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{become_tool, ending};
use crate::error::{AtPath, Result};
use crate::formats::text;
use crate::mlir;
use crate::mlir::old_linalg::{self, Respelling};
use crate::process::{output, print_err, print_out};
use crate::scratch::{Scratch, write_copy};

/// IREE's name for its standard input.
const STDIN_NAME: &str = "<stdin>";

/// Runs `tool` with `words`. It gets a copy of a program that it could not read as it is.
pub fn run(mut tool: Command, words: &[OsString]) -> Result<()> {
    let positions = positions_of_files(words);
    if positions.iter().all(|&position| words[position] == "-") {
        tool.args(words);
        return if asks_a_question(words) || io::stdin().is_terminal() {
            become_tool(tool)
        } else {
            run_on_stdin(tool)
        };
    }
    for position in positions {
        let path = PathBuf::from(&words[position]);
        let Ok(bytes) = fs::read(&path) else { continue };
        let (bytes, respelling) = match modernised(&path, &bytes)? {
            Some(changed) => changed,
            None if path.is_file() => continue,
            // A pipe can be read only once.
            None => (bytes, Respelling::default()),
        };
        let scratch = Scratch::new()?;
        let copy = write_copy(&path, bytes, scratch.path())?;
        tool.args(&words[..position]).arg(&copy).args(&words[position + 1..]);
        mlir::name_original(&mut tool, &copy, &path);
        return run_on_copy(tool, &copy, &path, &respelling);
    }
    tool.args(words);
    become_tool(tool)
}

fn run_on_stdin(mut tool: Command) -> Result<()> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).at(STDIN_NAME)?;
    let changed = modernised(STDIN_NAME.as_ref(), &bytes)?;
    let mut file = tempfile::tempfile().at(std::env::temp_dir())?;
    let program = changed.as_ref().map_or(&bytes, |(bytes, _)| bytes);
    file.write_all(program).and_then(|()| file.rewind()).at(std::env::temp_dir())?;
    tool.stdin(file);
    match changed {
        Some((_, respelling)) => run_on_copy(tool, STDIN_NAME.as_ref(), STDIN_NAME.as_ref(), &respelling),
        None => become_tool(tool),
    }
}

/// Runs `tool`, and makes what it prints speak of `original`.
fn run_on_copy(mut tool: Command, copy: &Path, original: &Path, respelling: &Respelling) -> Result<()> {
    let output = output(&mut tool)?;
    let restore = |text: &str| respelling.restore(text, copy, original);
    print_err(restore(&String::from_utf8_lossy(&output.stderr)));
    // A module or bytecode has zeros, and must keep its length.
    match str::from_utf8(&output.stdout).ok().filter(|text| !text.contains('\0')) {
        Some(text) => print_out(restore(text))?,
        None => print_out(&output.stdout)?,
    }
    ending(output.status)
}

/// The program as plain UTF-8 in today's spelling, if it is text that is neither.
fn modernised(path: &Path, bytes: &[u8]) -> Result<Option<(Vec<u8>, Respelling)>> {
    let Ok(clean) = text::decode(bytes) else { return Ok(None) };
    let clean = crate::source::readable_by_iree(path, clean)?;
    Ok(match old_linalg::respell(&clean) {
        Some((text, respelling)) => Some((text.into_bytes(), respelling)),
        None => (clean.as_bytes() != bytes).then(|| (clean.into_bytes(), Respelling::default())),
    })
}

/// The words that may name the input. LLVM also takes a flag's value as a word of its own.
fn positions_of_files(words: &[OsString]) -> Vec<usize> {
    let is_file = |&position: &usize| {
        let word = words[position].as_bytes();
        match position.checked_sub(1).map(|before| words[before].as_bytes()) {
            Some(b"-o" | b"--o") => false,
            _ if word.starts_with(b"-") => word == b"-",
            Some(flag @ [b'-', _, ..]) if !flag.contains(&b'=') => {
                word.contains(&b'.') || Path::new(&words[position]).exists()
            }
            _ => true,
        }
    };
    (0..words.len()).filter(is_file).collect()
}

/// Whether the tool will answer and leave without reading its input.
fn asks_a_question(words: &[OsString]) -> bool {
    let names = words.iter().filter_map(|word| word.to_str()?.strip_prefix('-'));
    names.map(|name| name.trim_start_matches('-')).any(|name| {
        ["h", "version", "show-dialects", "list-passes"].contains(&name)
            || name.starts_with("help")
            || name.starts_with("iree-hal-list-")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_and_the_values_of_flags_are_not_the_input() {
        let positions = |line: &str| positions_of_files(&line.split(' ').map(Into::into).collect::<Vec<_>>());
        assert_eq!(positions("-o out.mlir --device npu --cse in.mlir"), [5]);
        assert_eq!(positions("--a=b in -o -"), [1]);
        assert_eq!(positions("- --a"), [0]);
    }
}
