//! Checks a compiled module, whose damaged host code could otherwise crash the runtime.
//!
//! A module is by default a ZIP archive of stored entries with 64-bit sizes, each with a checksum.

use super::{bytes_at, u16_at, u32_at};

const ENTRY_MAGIC: &[u8] = b"PK\x03\x04";
const DIRECTORY_MAGIC: &[u8] = b"PK\x01\x02";
const ENTRY_HEADER_BYTES: usize = 30;
const FIRST_ENTRY: &[u8] = b"module.fb";
const ZIP64_FIELD: usize = 1;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("is damaged or cut short: the part at byte {0} does not match its checksum")]
pub struct Damaged(usize);

pub fn has_magic(bytes: &[u8]) -> bool {
    let at = |offset: usize, magic: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    at(0, ENTRY_MAGIC) && at(ENTRY_HEADER_BYTES, FIRST_ENTRY) || at(8, b"IREE")
}

pub fn verify(bytes: &[u8]) -> Result<(), Damaged> {
    if !bytes.starts_with(ENTRY_MAGIC) {
        return Ok(());
    }
    let mut offset = 0;
    while !bytes[offset..].starts_with(DIRECTORY_MAGIC) {
        offset += verified_entry_length(&bytes[offset..]).ok_or(Damaged(offset))?;
        // Zeros align what follows.
        offset += bytes[offset..].iter().take_while(|&&byte| byte == 0).count();
    }
    Ok(())
}

fn verified_entry_length(entry: &[u8]) -> Option<usize> {
    entry.starts_with(ENTRY_MAGIC).then_some(())?;
    let mut field = ENTRY_HEADER_BYTES + u16_at(entry, 26)?;
    let start = field + u16_at(entry, 28)?;
    while u16_at(entry, field)? != ZIP64_FIELD {
        field += 4 + u16_at(entry, field + 2)?;
    }
    let length = usize::try_from(u64::from_le_bytes(bytes_at(entry, field + 4)?)).ok()?;
    let end = start.checked_add(length)?;
    (crc32fast::hash(entry.get(start..end)?) as usize == u32_at(entry, 14)?).then_some(end)
}
