//! Reads the functions and the reflection attributes of a compiled module, without reading the rest of the file.
//!
//! The module is a size-prefixed flatbuffer, alone or as the first entry of a ZIP archive.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

// The positions of fields in IREE's `BytecodeModuleDef`. It, an import and an export each start with a name.
const NAME: u64 = 0;
const MODULE_ATTRIBUTES: u64 = 3;
const IMPORTS: u64 = 6;
const EXPORTS: u64 = 7;
const SIGNATURES: u64 = 8;
// In an `ExportFunctionDef`, a `FunctionSignatureDef` and an `AttrDef`.
const ORDINAL: u64 = 1;
const CONVENTION: u64 = 0;
const FUNCTION_ATTRIBUTES: u64 = 1;
const KEY: u64 = 0;
const VALUE: u64 = 1;

struct Flatbuffer {
    file: File,
    length: u64,
}

/// What a module says of its functions.
pub struct Outline {
    pub name: String,
    /// Each as `module.function`.
    pub imports: Vec<String>,
    pub exports: Vec<Export>,
}

pub struct Export {
    pub name: String,
    /// The VM's letters for its arguments and results, as in `0ri_r`.
    pub convention: String,
    pub attributes: HashMap<String, String>,
}

/// `None` for a file that is no module, or has no such attribute.
pub fn attribute(path: &Path, key: &str) -> Option<Vec<u8>> {
    let (module, root) = Flatbuffer::open(path)?;
    let (entry, _) = module.keys(root, MODULE_ATTRIBUTES).find(|(_, found)| found == key)?;
    module.string(module.field(entry, VALUE)?)
}

/// `None` for a file that is no module.
pub fn outline(path: &Path) -> Option<Outline> {
    let (module, root) = Flatbuffer::open(path)?;
    let signatures: Vec<_> = module.tables(root, SIGNATURES).collect();
    let export = |table| {
        let ordinal = module.slot(table, ORDINAL).map_or(Some(0), |slot| module.u32(slot))?;
        let signature = *signatures.get(ordinal as usize)?;
        let entries = module.keys(signature, FUNCTION_ATTRIBUTES);
        Some(Export {
            name: module.text(table, NAME)?,
            convention: module.text(signature, CONVENTION)?,
            attributes: entries.filter_map(|(entry, key)| Some((key, module.text(entry, VALUE)?))).collect(),
        })
    };
    Some(Outline {
        name: module.text(root, NAME)?,
        imports: module.tables(root, IMPORTS).map(|table| module.text(table, NAME)).collect::<Option<_>>()?,
        exports: module.tables(root, EXPORTS).map(export).collect::<Option<_>>()?,
    })
}

impl Flatbuffer {
    /// With its root table.
    fn open(path: &Path) -> Option<(Self, u64)> {
        // Opening a pipe would take its contents from the real reader.
        let length = path.metadata().ok().filter(|it| it.is_file())?.len();
        let module = Self { file: File::open(path).ok()?, length };
        let start =
            if module.bytes(0)? == *b"PK" { super::vmfb::flatbuffer_offset(&module.file)? } else { 0 };
        (module.bytes(start + 8)? == *b"IREE").then_some(())?;
        let root = module.follow(start + 4)?;
        Some((module, root))
    }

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

    /// Where a field of a table is, unless it has its default value.
    fn slot(&self, table: u64, position: u64) -> Option<u64> {
        let fields = table.checked_add_signed(-i64::from(i32::from_le_bytes(self.bytes(table)?)))?;
        let entry =
            Some(4 + 2 * position).filter(|&entry| self.u16(fields).is_some_and(|size| entry < size))?;
        Some(table + self.u16(fields + entry).filter(|&offset| offset != 0)?)
    }

    /// What a field of a table points to.
    fn field(&self, table: u64, position: u64) -> Option<u64> {
        self.follow(self.slot(table, position)?)
    }

    /// The tables of a field that is a vector.
    fn tables(&self, table: u64, position: u64) -> impl Iterator<Item = u64> {
        let vector = self.field(table, position).and_then(|vector| Some((vector, self.u32(vector)?)));
        let (vector, count) = vector.unwrap_or_default();
        (0..count).map_while(move |index| self.follow(vector + 4 + 4 * index))
    }

    /// Each attribute of such a field, with its key.
    fn keys(&self, table: u64, position: u64) -> impl Iterator<Item = (u64, String)> {
        self.tables(table, position).map_while(|entry| Some((entry, self.text(entry, KEY)?)))
    }

    fn text(&self, table: u64, position: u64) -> Option<String> {
        Some(String::from_utf8_lossy(&self.string(self.field(table, position)?)?).into_owned())
    }

    fn string(&self, offset: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.u32(offset).filter(|&length| length < self.length)? as usize];
        self.file.read_exact_at(&mut bytes, offset + 4).ok().map(|()| bytes)
    }
}
