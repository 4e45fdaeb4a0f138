//! The faults of a program, with the codes of MIND's catalogue.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Syntax = 1001,
    DeclaredType = 2001,
    MixedDtypes = 2004,
    Dtype = 2005,
    Broadcast = 3001,
    Rank = 3002,
    Contraction = 3003,
    OutOfRange = 3004,
    RepeatedAxis = 3005,
    Extent = 3006,
    ReshapeCount = 3007,
    Permutation = 3008,
    Squeeze = 3009,
    Nesting = 3010,
    Undefined = 4001,
    Redefined = 4002,
    UndefinedOutput = 4003,
    InputName = 4004,
    Constant = 4005,
    IndexLength = 4006,
    SliceLength = 4007,
    SliceStep = 4008,
    Channels = 4009,
    Window = 4010,
    GatherIndices = 4011,
    /// Ours: the program is past a stated limit.
    Limit = 9001,
}

/// Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}:{column}: E{}: {message}", *code as u32)]
pub struct Error {
    pub code: Code,
    pub line: usize,
    pub column: usize,
    pub message: String,
}

/// An error whose place is still a byte offset.
#[derive(Debug)]
pub struct Fault {
    code: Code,
    offset: usize,
    message: String,
}

pub type Result<T> = std::result::Result<T, Fault>;

impl Code {
    pub(crate) fn at(self, offset: usize, message: impl Into<String>) -> Fault {
        Fault { code: self, offset, message: message.into() }
    }
}

impl Fault {
    pub fn located_in(self, text: &str) -> Error {
        let before = &text[..self.offset];
        let line_start = before.rfind('\n').map_or(0, |end| end + 1);
        let (line, column) = (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1);
        Error { code: self.code, line, column, message: self.message }
    }
}
