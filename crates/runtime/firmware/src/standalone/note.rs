//! The ELF notes through which a file tells the simulator its system and its tensors.

use coralnpu_image::Image;
use serde::{Deserialize, Serialize};

use crate::Port;

pub const SECTION: &str = ".note.coralnpu";
pub const OWNER: &[u8] = b"CoralNPU";

/// An image with only a memory map and a board. An object has it too, and passes it on to the user's program.
pub const SYSTEM: u32 = 1;
/// An [`Interface`] as JSON.
pub const INTERFACE: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Interface {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// The key of each [`coralnpu_image::Unit`] that it needs.
    pub units: Vec<String>,
    /// The [`checksum`] of the executable.
    pub crc32: u32,
}

pub fn system(image: &Image<&[u8]>) -> Result<Vec<u8>, coralnpu_image::Error> {
    Ok(note(SYSTEM, &crate::host::system(image)?))
}

pub fn interface(interface: &Interface) -> Vec<u8> {
    note(INTERFACE, &serde_json::to_vec(interface).expect("it is plain data"))
}

/// Of the address and the bytes of each segment that loads any.
pub fn checksum<'a>(segments: impl Iterator<Item = (u32, &'a [u8])>) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for (address, bytes) in segments.filter(|(_, bytes)| !bytes.is_empty()) {
        hasher.update(&address.to_le_bytes());
        hasher.update(bytes);
    }
    hasher.finalize()
}

/// The symbol of the input or the result at `index`, where `stem` is that of the first.
pub fn symbol(stem: &str, index: usize) -> String {
    if index == 0 { stem.to_owned() } else { format!("{stem}_{index}") }
}

fn note(kind: u32, contents: &[u8]) -> Vec<u8> {
    let owner = [OWNER, &[0]].concat();
    let mut bytes = [owner.len() as u32, contents.len() as u32, kind].map(u32::to_le_bytes).concat();
    for field in [&owner, contents] {
        bytes.extend(field);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
    }
    bytes
}
