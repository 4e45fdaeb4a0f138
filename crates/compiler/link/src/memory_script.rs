//! Reads which memory map a user's linker script describes.

use coralnpu_target::{MemoryMap, Region};

use crate::expression::{self, Reader, Token};

/// Why a linker script names no memory map of the NPU.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScriptError {
    #[error("it has no line of the form '{0} : ORIGIN = number, LENGTH = number'")]
    MissingRegion(&'static str),
    #[error(
        "line {line}: the ORIGIN and LENGTH of {name} are not numbers, or arithmetic on numbers and symbols"
    )]
    Unreadable { name: &'static str, line: usize },
    #[error(
        "ITCM must start at 0 and end below DTCM, which must start at 0x10000 or, as in highmem, 0x100000"
    )]
    UnknownMap,
    #[error("the LENGTH of {0} is not a whole number of KiB, 1 or more")]
    Length(&'static str),
    #[error(transparent)]
    Dtcm(#[from] coralnpu_target::DtcmSizeError),
}

/// The names of the scripts that Google's toolchain ships, and their maps.
pub(crate) const BUILTIN_SCRIPTS: [(&str, MemoryMap); 2] =
    [("coralnpu_tcm.ld", MemoryMap::DEFAULT), ("coralnpu_tcm_highmem.ld", MemoryMap::HIGHMEM)];

/// The map behind the name of one of those scripts.
pub fn builtin_memory_map(file_name: &str) -> Option<MemoryMap> {
    BUILTIN_SCRIPTS.into_iter().find(|(name, _)| *name == file_name).map(|(_, map)| map)
}

/// Reads the `ITCM` and `DTCM` lines of a script's `MEMORY` command.
pub fn read_memory_map(script: &str) -> Result<MemoryMap, ScriptError> {
    let script = expression::tokens(script);
    let (itcm, dtcm) = (region(&script, "ITCM")?, region(&script, "DTCM")?);
    let known = BUILTIN_SCRIPTS.into_iter().map(|(_, map)| map).find(|map| map.dtcm.base == dtcm.base);
    let map = known.filter(|map| itcm.base == map.itcm.base && itcm.end() <= dtcm.base);
    Ok(MemoryMap { itcm, ..map.ok_or(ScriptError::UnknownMap)? }.with_dtcm_kib(dtcm.size >> 10)?)
}

fn region(script: &[Token], name: &'static str) -> Result<Region, ScriptError> {
    /// The attributes after a name, such as `(rw!x)`, are at most this many words.
    const ATTRIBUTE_WORDS: usize = 8;

    let declared = |index: usize| {
        let mut reader = Reader::new(script, index);
        reader.take(&[name])?;
        if reader.take(&["("]).is_some() {
            (0..ATTRIBUTE_WORDS).find(|_| reader.next() == Some(")"))?;
        }
        reader.take(&[":"]).and_then(|_| reader.take(&["ORIGIN", "org", "o"]))?;
        Some((reader, script[index].line))
    };
    let (mut reader, line) = (0..script.len()).find_map(declared).ok_or(ScriptError::MissingRegion(name))?;
    let mut read = || {
        let base = reader.take(&["="]).and_then(|_| reader.expression())?;
        reader.take(&[","]);
        reader.take(&["LENGTH", "len", "l"]).and_then(|_| reader.take(&["="]))?;
        Some(Region { base, size: reader.expression()? })
    };
    let region = read().ok_or(ScriptError::Unreadable { name, line })?;
    if region.size == 0 || region.size % 1024 != 0 { Err(ScriptError::Length(name)) } else { Ok(region) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_maps_are_recognised_however_they_are_written() {
        let highmem = "\u{feff}/* DTCM : ORIGIN = 1, LENGTH = 1 */\r\nMEMORY {\r\n\tITCM(rx): ORIGIN = 0x00000000, \
            LENGTH = 1024K\r\n\tDTCM(rw): ORIGIN = 0x00100000, LENGTH = 1M\r\n}\r\nSECTIONS { .text : {} > ITCM }";
        assert_eq!(read_memory_map(highmem), Ok(MemoryMap::HIGHMEM));
        let default = "MEMORY { itcm : ORIGIN = 0, LENGTH = 8192 dtcm : ORIGIN = 0x10000, LENGTH = 0x10000 }";
        assert_eq!(read_memory_map(default), Ok(MemoryMap::DEFAULT.with_dtcm_kib(64).unwrap()));
    }

    #[test]
    fn sizes_may_be_the_users_own_and_computed() {
        let script = "__itcm = 4 * (1 << 12);\nPROVIDE(TOP = 0x18000);\nMEMORY {\n ITCM (r!w) : org = 0, len = __itcm\n\
            DTCM : ORIGIN = 0x10000, LENGTH = TOP - 64K - 2 * 4K / 2\n}";
        let MemoryMap { itcm, dtcm } = read_memory_map(script).unwrap();
        assert_eq!((itcm.size, dtcm.base, dtcm.size), (16 << 10, 0x1_0000, 28 << 10));
        let misspelt = read_memory_map(&script.replace("= TOP", "= top"));
        assert_eq!(misspelt, Err(ScriptError::Unreadable { name: "DTCM", line: 5 }));
        assert_eq!(read_memory_map(&script.replace("4 *", "17 *")), Err(ScriptError::UnknownMap));
        for end in 0..script.find("LENGTH").unwrap() {
            assert!(read_memory_map(&script[..end]).is_err());
        }
    }

    #[test]
    fn other_scripts_are_refused() {
        assert_eq!(read_memory_map(""), Err(ScriptError::MissingRegion("ITCM")));
        let with_dtcm =
            |dtcm: &str| read_memory_map(&format!("ITCM : ORIGIN = 0, LENGTH = 8K DTCM : ORIGIN = {dtcm}"));
        for length in
            ["9999M", "4K - 8K", "SIZE", "1 / 0", "64K & 32K", "A; A = A + A;", "(32K", &"(".repeat(99_999)]
        {
            let unreadable = Err(ScriptError::Unreadable { name: "DTCM", line: 1 });
            assert_eq!(with_dtcm(&format!("0x10000, LENGTH = {length}")), unreadable);
        }
        assert_eq!(with_dtcm("0x10000, LENGTH = 1500"), Err(ScriptError::Length("DTCM")));
        assert_eq!(with_dtcm("0x20000, LENGTH = 32K"), Err(ScriptError::UnknownMap));
        assert!(matches!(with_dtcm("0x10000, LENGTH = 1M"), Err(ScriptError::Dtcm(_))));
    }
}
