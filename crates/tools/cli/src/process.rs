//! Runs IREE's tools, with a progress line on a terminal.

use std::cell::Cell;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGXCPU, SIGXFSZ};
use signal_hook::low_level::signal_name;

use crate::diagnostics::{compiler_cause, runtime_cause};
use crate::error::{AtPath, Result};
use crate::interrupt;
use crate::scratch::ToolFolder;

/// Work shorter than this shows no progress.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

pub const CLEAR_LINE: &str = "\r\x1b[K";

/// Whether a bar has the terminal's last line.
static SHOWS_BAR: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_MUTED: Cell<bool> = const { Cell::new(false) };
}

/// What a tool left behind.
pub struct Finished {
    tool: String,
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Finished {
    /// How the tool ended, for when it gave no cause itself.
    pub fn ending(&self) -> String {
        match self.status.signal() {
            Some(signal) => {
                let meaning = match signal {
                    SIGXFSZ => Some("a file is too large for `ulimit -f`"),
                    SIGXCPU => Some("it took longer than `ulimit -t` allows"),
                    SIGKILL => Some("it was killed, perhaps for lack of memory"),
                    _ => signal_name(signal),
                };
                format!("{} was ended by signal {signal}: {}", self.tool, meaning.unwrap_or("unknown"))
            }
            None => format!("{} failed without a message ({})", self.tool, self.status),
        }
    }

    /// Whether a fault of its own ended it, and not a limit or another process.
    pub fn has_crashed(&self) -> bool {
        self.status
            .signal()
            .is_some_and(|signal| [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV].contains(&signal))
    }

    /// Why a compile or an import failed.
    pub fn compiler_cause(&self) -> String {
        compiler_cause(&self.stderr).unwrap_or_else(|| self.ending())
    }

    /// Why a run failed.
    pub fn runtime_cause(&self) -> String {
        runtime_cause(&self.stderr).unwrap_or_else(|| self.ending())
    }
}

/// Runs `command` to its end and collects its output. `verbose` shows the command first.
pub fn capture(command: &mut Command, activity: &str, verbose: bool) -> Result<Finished> {
    if verbose {
        print_err(format!("+ {command:?}\n"));
    }
    let program = Path::new(command.get_program()).to_owned();
    let output = with_progress(activity, || output(command.stdin(Stdio::null())))?;
    Ok(Finished {
        tool: program.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        status: output.status,
        stdout: output.stdout,
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    })
}

/// Runs `command` with a temporary folder of its own, and collects what it prints.
pub fn output(command: &mut Command) -> Result<Output> {
    let folder = ToolFolder::new()?;
    // IREE's flag and ours both leave files in TMPDIR for the user.
    if !command.get_args().any(|word| word.to_string_lossy().contains("-keep-linker-artifacts")) {
        command.env("TMPDIR", &folder.name);
    }
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let (child, _running) = interrupt::spawn(command).at(command.get_program())?;
    let output = child.wait_with_output().at(command.get_program())?;
    folder.check_room().map(|()| output)
}

/// Does `work`, meanwhile showing `activity` and the time taken if standard error is a terminal.
pub fn with_progress<T>(activity: &str, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() || SHOWS_BAR.load(Ordering::Relaxed) {
        return work();
    }
    let (working, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let start = Instant::now();
            let mut clear = "";
            while finished.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                print_err(format!("{CLEAR_LINE}{activity}... {} s", start.elapsed().as_secs()));
                clear = CLEAR_LINE;
            }
            print_err(clear);
        });
        let _working = working;
        work()
    })
}

/// Does `work` in so many `steps`, on any threads, under a bar if standard error is a terminal.
pub fn with_bar<T>(activity: &'static str, steps: usize, work: impl FnOnce(&ProgressBar) -> T) -> T {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left").expect("it is a template");
    let bar = ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.set_message(activity);
    SHOWS_BAR.store(true, Ordering::Relaxed);
    let outcome = work(&bar);
    SHOWS_BAR.store(false, Ordering::Relaxed);
    outcome
}

/// Does `work` without printing anything from this thread.
pub fn muted<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_MUTED.replace(true);
    let outcome = work();
    IS_MUTED.set(before);
    outcome
}

/// Writes to standard output. A reader that has left, as `head` does, is no error.
pub fn print_out(bytes: impl AsRef<[u8]>) -> Result<()> {
    if IS_MUTED.get() {
        return Ok(());
    }
    let mut stdout = io::stdout();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.at("standard output"),
    }
}

/// Writes to standard error, whose failure there is nowhere to report.
pub fn print_err(text: impl AsRef<str>) {
    if !IS_MUTED.get() {
        let _ = io::stderr().write_all(text.as_ref().as_bytes());
    }
}
