//! Another simulator, in a process of its own.
//!
//! It reads one command a line, with numbers in decimal:
//!
//! | command | meaning |
//! |---|---|
//! | `latency L` | External memory answers after L cycles. |
//! | `write ADDRESS N` | The next N bytes are the whole of the memory that starts at ADDRESS. |
//! | `run ENTRY LIMIT` | Resets the core and runs it. Answers with one line: `halted`, `fault` or `hung`, then pairs of a name and a number. |
//! | `read ADDRESS N` | Answers with N bytes. |
//! | `map ADDRESS N` | Spike only: makes a memory of N bytes. |
//! | `store ADDRESS N` | Spike only: the next N bytes go into a memory that exists. |

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use coralnpu_target::Region;

use crate::{Error, State};

pub struct Oracle {
    process: Child,
    /// Not a pipe: writing to one whose reader has died would end IREE's tools by `SIGPIPE`.
    commands: UnixStream,
    answers: BufReader<ChildStdout>,
}

/// The oracle's answer to `run`.
pub struct Outcome(pub String);

impl Outcome {
    pub fn halted(&self) -> bool {
        self.0.starts_with("halted")
    }

    /// The number after `name`, if the oracle reports one.
    pub fn figure(&self, name: &str) -> Option<u64> {
        self.0.split_whitespace().skip_while(|&word| word != name).nth(1)?.parse().ok()
    }
}

impl Oracle {
    pub fn start(program: &Path) -> Result<Self, Error> {
        let failed = |error| Error::Io(format!("start {}", program.display()), error);
        let (commands, input) = UnixStream::pair().map_err(failed)?;
        let mut process = Command::new(program)
            .stdin(OwnedFd::from(input))
            .stdout(Stdio::piped())
            .spawn()
            .map_err(failed)?;
        let answers = process.stdout.take().expect("it is piped");
        Ok(Self { process, commands, answers: BufReader::new(answers) })
    }

    /// Runs from `entry` for at most about `limit` steps, and leaves `state` as the oracle did.
    pub fn run(&mut self, state: &mut State, entry: u32, latency: u32, limit: u64) -> Result<Outcome, Error> {
        self.exchange(state, entry, latency, limit)
            .map_err(|error| Error::Io("talk to the oracle".into(), error))
    }

    fn exchange(&mut self, state: &mut State, entry: u32, latency: u32, limit: u64) -> io::Result<Outcome> {
        self.send(format!("latency {latency}"), &[])?;
        for (address, bytes) in state.regions() {
            self.send(format!("write {address} {}", bytes.len()), bytes)?;
        }
        let outcome = self.resume(entry, limit)?;
        state.regions().into_iter().try_for_each(|(address, bytes)| self.load(address, bytes))?;
        Ok(outcome)
    }

    pub fn map(&mut self, region: Region) -> io::Result<()> {
        self.send(format!("map {} {}", region.base, region.size), &[])
    }

    /// The bytes must lie within one memory.
    pub fn store(&mut self, address: u32, bytes: &[u8]) -> io::Result<()> {
        self.send(format!("store {address} {}", bytes.len()), bytes)
    }

    /// The bytes must lie within one memory.
    pub fn load(&mut self, address: u32, bytes: &mut [u8]) -> io::Result<()> {
        self.send(format!("read {address} {}", bytes.len()), &[])?;
        self.answers.read_exact(bytes)
    }

    /// Runs from `entry` for at most about `limit` steps, on the memory as it is.
    pub fn resume(&mut self, entry: u32, limit: u64) -> io::Result<Outcome> {
        self.send(format!("run {entry} {limit}"), &[])?;
        let mut answer = String::new();
        match self.answers.read_line(&mut answer)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(Outcome(answer.trim_end().to_owned())),
        }
    }

    fn send(&mut self, command: String, data: &[u8]) -> io::Result<()> {
        self.commands.write_all((command + "\n").as_bytes())?;
        self.commands.write_all(data)
    }
}

impl Drop for Oracle {
    fn drop(&mut self) {
        // Either fails only if the process has already gone.
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
