//! Reads one reflection attribute of a compiled module, without reading the rest of the file.
//!
//! The module is a size-prefixed flatbuffer, alone or as the first entry of a ZIP archive.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The position of `attrs` in IREE's `BytecodeModuleDef`, and those of the fields of an `AttrDef`.
const ATTRIBUTES: u64 = 3;
const KEY: u64 = 0;
const VALUE: u64 = 1;

struct Flatbuffer {
    file: File,
    length: u64,
}

/// `None` for a file that is no module, or has no such attribute.
pub fn attribute(path: &Path, key: &str) -> Option<Vec<u8>> {
    // Opening a pipe would take its contents from the real reader.
    let length = path.metadata().ok().filter(|it| it.is_file())?.len();
    let module = Flatbuffer { file: File::open(path).ok()?, length };
    let start = if module.bytes(0)? == *b"PK" { 30 + module.u16(26)? + module.u16(28)? } else { 0 };
    (module.bytes(start + 8)? == *b"IREE").then_some(())?;
    let attributes = module.field(module.follow(start + 4)?, ATTRIBUTES)?;
    let entries = (0..module.u32(attributes)?).map_while(|index| module.follow(attributes + 4 + 4 * index));
    let keys = entries.map_while(|entry| Some((entry, module.string(module.field(entry, KEY)?)?)));
    let (entry, _) = keys.into_iter().find(|(_, found)| found == key.as_bytes())?;
    module.string(module.field(entry, VALUE)?)
}

impl Flatbuffer {
    fn bytes<const N: usize>(&self, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }

    fn u16(&self, offset: u64) -> Option<u64> {
        Some(u16::from_le_bytes(self.bytes(offset)?).into())
    }

    fn u32(&self, offset: u64) -> Option<u64> {
        Some(u32::from_le_bytes(self.bytes(offset)?).into())
    }

    fn follow(&self, offset: u64) -> Option<u64> {
        Some(offset + self.u32(offset)?)
    }

    /// What a field of a table points to.
    fn field(&self, table: u64, position: u64) -> Option<u64> {
        let fields = table.checked_add_signed(-i64::from(i32::from_le_bytes(self.bytes(table)?)))?;
        let entry =
            Some(4 + 2 * position).filter(|&entry| self.u16(fields).is_some_and(|size| entry < size))?;
        self.follow(table + self.u16(fields + entry).filter(|&offset| offset != 0)?)
    }

    fn string(&self, offset: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.u32(offset).filter(|&length| length < self.length)? as usize];
        self.file.read_exact_at(&mut bytes, offset + 4).ok().map(|()| bytes)
    }
}
