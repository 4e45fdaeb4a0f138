//! The process that holds a program's images and calls its image functions: `worker.py`, in IREE's Python.
//!
//! IREE's wheel has its runtime only as a Python module and as tools that end after one call.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use coralnpu_pic::program::ImageFunction;
use coralnpu_pic_run::{Applied, CallArgument, Engine, ImageId, Outcome, Pixels, Size};
use coralnpu_stats::{Record, Settings};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::diagnostics::runtime_cause;
use crate::error::{AtPath, Result};
use crate::interrupt::{self, Running};
use crate::toolchain::{RUNTIME, Tools, library};

/// New pages cost more than most image ops, so the allocator asks for large ones and keeps what is freed.
/// NumPy starts no threads.
const VARIABLES: [(&str, &str); 2] = [
    (
        "GLIBC_TUNABLES",
        "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=1073741824",
    ),
    ("OPENBLAS_NUM_THREADS", "1"),
];

pub struct Worker {
    process: Child,
    _running: Running,
    requests: Option<ChildStdin>,
    replies: BufReader<ChildStdout>,
    /// Its standard error.
    log: PathBuf,
    /// What the runtime library has written of the kernels' statistics, and has not been read yet.
    statistics: File,
    /// The images to free, which go with the next request.
    freed: Vec<ImageId>,
    pub records: Vec<Record>,
}

#[derive(Deserialize)]
struct Reply {
    size: Size,
}

impl Worker {
    /// It loads its libraries while the caller compiles. `settings.file` is replaced.
    pub fn start(iree: &Tools, settings: &Settings, scratch: &Path) -> Result<Self> {
        let [script, log, statistics] =
            ["worker.py", "worker.log", "statistics.jsonl"].map(|it| scratch.join(it));
        fs::write(&script, include_str!("worker.py")).at(&script)?;
        let settings = Settings { file: statistics.clone().into(), ..settings.clone() };
        let statistics = File::create(&statistics).and_then(|_| File::open(&statistics)).at(&statistics)?;
        let python = python_of(iree);
        let mut command = Command::new(&python);
        command.arg(script).arg(library(RUNTIME)?).envs(VARIABLES).envs(settings.variables());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log).at(&log)?);
        let (mut process, _running) = interrupt::spawn(&mut command).at(&python)?;
        let (requests, replies) = (process.stdin.take(), process.stdout.take().expect("it is piped"));
        let replies = BufReader::new(replies);
        Ok(Self {
            process,
            _running,
            requests,
            replies,
            log,
            statistics,
            freed: Vec::new(),
            records: Vec::new(),
        })
    }

    pub fn load(&mut self, module: &Path, device: &str) -> Outcome<()> {
        self.ask(json!({"module": module.to_string_lossy(), "device": device}), &[]).map(drop)
    }

    fn ask_about(&mut self, image: ImageId, mut request: Value, bytes: &[u8]) -> Outcome<Size> {
        (request["image"], request["free"]) = (json!(image), json!(std::mem::take(&mut self.freed)));
        self.ask(request, bytes)
    }

    fn ask(&mut self, request: Value, bytes: &[u8]) -> Outcome<Size> {
        let mut exchange = || -> io::Result<Reply> {
            let requests = self.requests.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
            requests.write_all(format!("{request}\n").as_bytes())?;
            requests.write_all(bytes)?;
            let mut line = String::new();
            self.replies.read_line(&mut line)?;
            Ok(serde_json::from_str(&line)?)
        };
        exchange().map(|reply| reply.size).map_err(|_| self.cause_of_end())
    }

    /// The worker ends at its first failure, and says why on standard error.
    fn cause_of_end(&mut self) -> String {
        self.requests = None;
        let status = self.process.wait().map_or_else(|cause| cause.to_string(), |status| status.to_string());
        let log = String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned();
        let last = log.lines().next_back().filter(|_| log.starts_with("Traceback"));
        let cause = last.map(|line| format!("Python cannot load IREE's runtime: {line}"));
        cause
            .or_else(|| runtime_cause(&log))
            .unwrap_or(format!("IREE's runtime ended without a message ({status})"))
    }

    /// Gives the cycles of the kernels that have run since the last call, if any has.
    fn read_statistics(&mut self) -> Option<u64> {
        let (mut lines, known) = (String::new(), self.records.len());
        self.statistics.read_to_string(&mut lines).ok()?;
        self.records.extend(lines.lines().filter_map(|line| serde_json::from_str::<Record>(line).ok()));
        self.records[known..].iter().map(|record| record.cycles.total).reduce(|a, b| a + b)
    }
}

impl Engine for Worker {
    fn put(&mut self, id: ImageId, pixels: &Pixels) -> Outcome<()> {
        self.ask_about(id, json!({"size": pixels.size}), &pixels.bytes).map(drop)
    }

    fn get(&mut self, id: ImageId) -> Outcome<Pixels> {
        let size = self.ask_about(id, json!({"get": true}), &[])?;
        let mut bytes = vec![0; size[0] * size[1] * 4];
        self.replies.read_exact(&mut bytes).map_err(|_| self.cause_of_end())?;
        Ok(Pixels { size, bytes })
    }

    fn apply(
        &mut self,
        id: ImageId,
        function: &ImageFunction,
        operands: &[CallArgument],
    ) -> Outcome<Applied> {
        let operands = operands.iter().map(|operand| match *operand {
            CallArgument::Image(id) => json!(id),
            CallArgument::Number(number) => json!(number),
            CallArgument::Weights { values, is_line: true } => json!(values),
            CallArgument::Weights { values, is_line: false } => json!(values.as_chunks::<3>().0),
        });
        let size =
            self.ask_about(id, json!({"function": function, "operands": Vec::from_iter(operands)}), &[]);
        let npu_cycles = self.read_statistics();
        Ok(Applied { size: size?, npu_cycles })
    }

    fn free(&mut self, id: ImageId) {
        self.freed.push(id);
    }
}

impl Drop for Worker {
    /// The end of its input ends it.
    fn drop(&mut self) {
        self.requests = None;
        _ = self.process.wait();
    }
}

/// The interpreter that IREE's runtime is installed for.
fn python_of(iree: &Tools) -> PathBuf {
    let mut line = String::new();
    let script = File::open(iree.bin.join("iree-run-module"));
    _ = script.and_then(|script| BufReader::new(script.take(4096)).read_line(&mut line));
    let named = line.strip_prefix("#!").map(str::trim).filter(|it| it.contains("python")).map(PathBuf::from);
    named.into_iter().chain([iree.bin.join("python3")]).find(|it| it.is_file()).unwrap_or("python3".into())
}
