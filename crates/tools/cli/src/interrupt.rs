//! Ctrl-C and its kin: ends the tools that the command started, and removes its unfinished folders.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, signal_name};

use crate::process::{CLEAR_LINE, print_err};

/// How long a tool may take to tidy up after itself, before it is killed.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);

/// A folder is removed again if something was still writing into it.
const REMOVALS: usize = 20;

/// What an interruption must not leave behind.
pub struct Unfinished {
    pub folders: Vec<PathBuf>,
    tools: Vec<Pid>,
}

static UNFINISHED: Mutex<Unfinished> = Mutex::new(Unfinished { folders: Vec::new(), tools: Vec::new() });

/// Set by the signal itself. A tool that it has ended too is then not taken for one that failed.
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let interrupted = Arc::default();
    // Without a watcher, a signal ends the command at once, which only leaves files.
    _ = watch(&interrupted);
    interrupted
});

/// An interruption waits while the guard is held. After one, this does not return.
pub fn defer() -> MutexGuard<'static, Unfinished> {
    while INTERRUPTED.load(Ordering::SeqCst) {
        thread::park();
    }
    lock()
}

fn lock() -> MutexGuard<'static, Unfinished> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While this lives, an interruption is passed on to its tool.
pub struct Running(Pid);

pub fn spawn(command: &mut Command) -> io::Result<(Child, Running)> {
    let mut unfinished = defer();
    let child = command.spawn()?;
    let tool = Pid::from_child(&child);
    unfinished.tools.push(tool);
    Ok((child, Running(tool)))
}

impl Drop for Running {
    fn drop(&mut self) {
        defer().tools.retain(|&tool| tool != self.0);
    }
}

fn watch(interrupted: &Arc<AtomicBool>) -> io::Result<()> {
    let ignored = ignored_signals();
    let is_heard = |signal: &i32| ignored >> (signal - 1) & 1 == 0;
    if is_heard(&SIGXFSZ) {
        // A write past `ulimit -f` then fails as one to a full disk does.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    }
    let heard: Vec<_> = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(is_heard).collect();
    let mut signals = Signals::new(&heard)?;
    thread::Builder::new().spawn(move || signals.forever().next().map(stop))?;
    heard
        .into_iter()
        .try_for_each(|signal| signal_hook::flag::register(signal, interrupted.clone()).map(drop))
}

/// A bit for each signal that the command was started deaf to, as under `nohup`.
fn ignored_signals() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}

/// Ends the command by `signal`, so that a shell stops its script too.
fn stop(signal: i32) {
    let unfinished = lock();
    for &tool in &unfinished.tools {
        for signal in Signal::from_named_raw(signal).into_iter().chain([Signal::KILL]) {
            let start = Instant::now();
            if is_alive(tool) {
                _ = kill_process(tool, signal);
            }
            while is_alive(tool) && start.elapsed() < GRACE {
                thread::sleep(POLL);
            }
        }
    }
    for folder in &unfinished.folders {
        for _ in (0..REMOVALS).take_while(|_| fs::remove_dir_all(folder).is_err() && folder.exists()) {
            thread::sleep(POLL);
        }
    }
    let clear = if io::stderr().is_terminal() { CLEAR_LINE } else { "" };
    print_err(format!("{clear}coralnpu: interrupted by {}\n", signal_name(signal).unwrap_or("a signal")));
    _ = emulate_default_handler(signal);
}

/// Leaves the exit status for the thread that started the tool.
fn is_alive(tool: Pid) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    matches!(waitid(WaitId::Pid(tool), options), Ok(None))
}
