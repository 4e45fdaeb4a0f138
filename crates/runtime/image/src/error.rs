//! Why an image cannot be read or written.

/// A fault in an image.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not a Coral NPU kernel image")]
    NotAnImage,
    #[error("the kernel image has version {0}, which needs a newer runtime library")]
    UnknownVersion(u32),
    #[error("the kernel image is cut short: {needed} bytes are needed and {present} are present")]
    Truncated { needed: usize, present: usize },
    #[error("the kernel image is damaged: its checksum does not match")]
    Checksum,
    #[error("the kernel image is damaged: bad {field} at byte {offset}")]
    Malformed { field: &'static str, offset: usize },
    #[error("the kernel image's memory map is impossible")]
    MemoryMap,
    #[error("the kernel image's board is impossible")]
    Board,
    #[error("the address table of {0} bindings does not fit DTCM")]
    TooManyBindings(usize),
    #[error("the kernel image is damaged: command {index} {fault}")]
    Command { index: usize, fault: &'static str },
    #[error("the kernel image is damaged: binding {0} lies outside the arena")]
    OutsideArena(usize),
    #[error("kernel {kernel}: its {part} at {address:#x} lies outside the memory it belongs in")]
    OutsideMemory { kernel: String, part: &'static str, address: u32 },
    #[error("the kernel image would take {0} bytes, and the limit is 4 GiB")]
    TooLarge(usize),
}
