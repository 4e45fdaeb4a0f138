//! Finds the one-line cause in what a failed tool printed.

use coralnpu_stats::ERROR_PREFIX;

/// Longer causes are cut: some of IREE's messages quote a whole operation with its constants.
const MAX_CAUSE_CHARS: usize = 600;

/// The cause of a failed compile or import, with its source location if it has one.
pub fn compiler_cause(stderr: &str) -> Option<String> {
    let mut lines = stderr.lines().filter(|line| !line.trim().is_empty());
    let line = lines.clone().find(|line| line.contains("error: ")).or_else(|| lines.next())?;
    let line = line.strip_prefix(ERROR_PREFIX).unwrap_or(line).replacen("error: ", "", 1);
    let line = line.strip_prefix("<unknown>:0: ").unwrap_or(&line);
    // LLVM's advice names a tool that the user did not run.
    let line = line.split("  Try: ").next().unwrap_or(line);
    Some(shortened(line.strip_prefix("iree-compile: ").unwrap_or(line)))
}

/// IREE bounds a dynamic dimension by the largest index, and then blames a stack of petabytes.
/// If `cause` is that, names the first dynamic argument in the MLIR `text` instead.
pub fn dynamic_shape_cause(cause: &str, text: &str) -> Option<String> {
    let (_, size) = cause.split_once("exceeded stack allocation limit")?.1.split_once("Got ")?;
    size.split(' ').next()?.parse::<u64>().ok().filter(|&bytes| bytes > u32::MAX.into())?;
    let (argument, dimension) = text.split_once("func ")?.1.split('%').find_map(|declaration| {
        let (name, ty) = declaration.split_once(':')?;
        let shape = ty.trim_start().strip_prefix("tensor<")?.split('>').next()?;
        Some((name.trim(), shape.split('x').position(|size| size == "?")?))
    })?;
    Some(format!(
        "dimension {dimension} of argument %{argument} is dynamic, and IREE cannot compile this model with \
         it; --batch=N fixes dimension 0, and any other needs a size in place of its `?`"
    ))
}

/// The cause of a failed run: our runtime library's line with the status code, or else the message of IREE's status.
pub fn runtime_cause(stderr: &str) -> Option<String> {
    if let Some(ours) = stderr.lines().find_map(|line| line.strip_prefix(ERROR_PREFIX)) {
        let code = stderr.lines().rev().flat_map(|line| line.split("; ")).find_map(status_code);
        return Some(code.map_or(ours.to_owned(), |code| format!("{ours} ({code})")));
    }
    let mut lines = stderr.lines().filter(|line| !line.trim().is_empty());
    let status = lines.clone().find_map(status_message);
    status.or_else(|| lines.next().map(str::to_owned)).map(|line| shortened(&line))
}

/// A status reads `file.c:12: INVALID_ARGUMENT; message; more; while doing this; while doing that`.
fn status_message(line: &str) -> Option<String> {
    let is_context =
        |part: &str| ["while ", "creating ", "processing "].iter().any(|verb| part.starts_with(verb));
    let parts = line.split("; ").skip_while(|part| status_code(part).is_none()).skip(1);
    let message: Vec<_> = parts.take_while(|part| !is_context(part)).filter(|it| !it.is_empty()).collect();
    (!message.is_empty()).then(|| without_type_codes(&message.join("; ")))
}

/// IREE follows an element type with its number, as in `i8 (10000008)`.
fn without_type_codes(message: &str) -> String {
    let is_code = |word: &&str| word.len() == 10 && word.starts_with('(') && word.ends_with(')');
    let is_about_types = message.contains("element type mismatch");
    Vec::from_iter(message.split(' ').filter(|word| !(is_about_types && is_code(word)))).join(" ")
}

fn status_code(part: &str) -> Option<&str> {
    let code = part.rsplit(": ").next()?;
    (code.len() > 2 && code.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')).then_some(code)
}

fn shortened(line: &str) -> String {
    match line.char_indices().nth(MAX_CAUSE_CHARS) {
        Some((end, _)) => format!("{}... (--verbose shows the rest)", &line[..end]),
        None => line.trim_end().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compile_keeps_the_first_error_and_its_place() {
        let stderr = "m.mlir:1:1: remark: hm\nm.mlir:3:8: error: expected ')'\n  text\n  ^\nm.mlir:0:0: error: failed\n";
        assert_eq!(compiler_cause(stderr).unwrap(), "m.mlir:3:8: expected ')'");
        let stderr = "iree-compile: Unknown command line argument '--x'.  Try: 'iree-compile --help'\n";
        assert_eq!(compiler_cause(stderr).unwrap(), "Unknown command line argument '--x'.");
        assert_eq!(compiler_cause("\n"), None);
    }

    #[test]
    fn only_an_impossible_stack_is_blamed_on_a_dynamic_dimension() {
        let text = "func.func @f(%a: tensor<4xi8>, %b : tensor<2x?xi8>) -> tensor<?xi8>";
        let cause =
            |bytes: u64| format!("op exceeded stack allocation limit of 32768 bytes. Got {bytes} bytes");
        assert!(
            dynamic_shape_cause(&cause(1 << 57), text).unwrap().starts_with("dimension 1 of argument %b ")
        );
        assert_eq!(dynamic_shape_cause(&cause(40_000), text), None);
        assert_eq!(dynamic_shape_cause(&cause(1 << 57), "func.func @f(%a: tensor<4xi8>)"), None);
    }

    #[test]
    fn a_status_loses_its_source_line_and_stack() {
        let stderr =
            "c/a.c:225: INVALID_ARGUMENT; input0 mismatch; expected 2; while calling import; \n[ 0] bytecode";
        assert_eq!(runtime_cause(stderr).unwrap(), "input0 mismatch; expected 2");
    }

    #[test]
    fn the_runtime_librarys_line_wins() {
        let stderr = format!("{ERROR_PREFIX}kernel k faulted\nc/a.c:1: INTERNAL; dispatch failed\n");
        assert_eq!(runtime_cause(&stderr).unwrap(), "kernel k faulted (INTERNAL)");
    }
}
