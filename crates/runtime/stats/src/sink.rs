//! Writes records where the settings say, in the format they say.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use crate::pretty::Table;
use crate::{Format, Record, Settings};

#[derive(Debug, thiserror::Error)]
#[error("{}: cannot write statistics: {cause}", destination.display())]
pub struct SinkError {
    destination: PathBuf,
    cause: io::Error,
}

/// JSON lines are written as they come; the pretty table waits for [`Sink::finish`].
pub struct Sink {
    format: Format,
    destination: PathBuf,
    output: Output,
    table: Table,
}

enum Output {
    Stream(Box<dyn Write + Send>),
    File(File),
}

impl Sink {
    /// The most records to hold back for one [`Sink::add`], so that a long loop takes few writes and little memory.
    pub const BATCH: usize = 1024;

    pub fn open(settings: &Settings) -> Result<Self, SinkError> {
        let path = PathBuf::from(&settings.file);
        let (destination, output) = match settings.file.to_str() {
            _ if settings.format == Format::None => (path, Output::Stream(Box::new(io::sink()))),
            Some("") => ("standard error".into(), Output::Stream(Box::new(io::stderr()))),
            Some("-") => ("standard output".into(), Output::Stream(Box::new(io::stdout()))),
            _ => match File::options().create(true).append(true).open(&path) {
                Ok(file) => (path, Output::File(file)),
                Err(cause) => return Err(SinkError { destination: path, cause }),
            },
        };
        Ok(Self { format: settings.format, destination, output, table: Table::new(settings.simulator) })
    }

    pub fn add(&mut self, records: &[Record]) -> Result<(), SinkError> {
        match self.format {
            Format::None => {}
            Format::Pretty => records.iter().for_each(|record| self.table.add(record)),
            Format::Json => {
                let line = |record| serde_json::to_string(record).expect("a record is plain data") + "\n";
                self.write(&records.iter().map(line).collect::<String>())?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), SinkError> {
        if self.format == Format::Pretty { self.write(&self.table.to_string()) } else { Ok(()) }
    }

    fn write(&mut self, text: &str) -> Result<(), SinkError> {
        let written = match &mut self.output {
            Output::Stream(stream) => stream.write_all(text.as_bytes()).and_then(|()| stream.flush()),
            Output::File(file) => append_whole(file, text),
        };
        written.map_err(|cause| SinkError { destination: self.destination.clone(), cause })
    }
}

/// Appends all of `text` or none: the half line that a full disk leaves would spoil the next record too.
///
/// The lock keeps out other processes that append. A file that cannot be locked or cut is still written.
fn append_whole(file: &mut File, text: &str) -> io::Result<()> {
    _ = file.lock();
    let written = file
        .metadata()
        .and_then(|before| file.write_all(text.as_bytes()).inspect_err(|_| _ = file.set_len(before.len())));
    _ = file.unlock();
    written
}
