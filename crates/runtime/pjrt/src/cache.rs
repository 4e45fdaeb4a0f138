//! Compiled modules: shared in memory while anything uses them, and kept on disk.
//!
//! A file appears by a rename and starts with a digest of the rest, so processes need no lock, and a
//! damaged file is only a miss.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::SystemTime;

use coralnpu_files::Draft;
use sha2::{Digest, Sha256};

use crate::compiler::Compiled;
use crate::toolchain::variable;

const VARIABLE: &str = "CORALNPU_JAX_CACHE";
const EXTENSION: &str = "coralnpu-module";
const DISK_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Key(pub [u8; 32]);

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

pub struct Memory<T>(Mutex<BTreeMap<Key, Weak<T>>>);

impl<T> Memory<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn get(&self, key: Key) -> Option<Arc<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&key)?.upgrade()
    }

    pub fn put(&self, key: Key, value: &Arc<T>) {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|_, entry| entry.strong_count() > 0);
        entries.insert(key, Arc::downgrade(value));
    }
}

pub struct Disk {
    pub folder: PathBuf,
    limit_bytes: u64,
}

impl Disk {
    /// None if it is turned off, or the user has no home.
    pub fn from_environment() -> Option<Self> {
        let absolute = |name| variable(name).filter(|path| path.is_absolute());
        let folder = match variable(VARIABLE) {
            Some(chosen) if chosen == Path::new("off") => return None,
            Some(chosen) => chosen,
            None => absolute("XDG_CACHE_HOME")
                .or_else(|| Some(absolute("HOME")?.join(".cache")))?
                .join("coralnpu/jax"),
        };
        Some(Self { folder, limit_bytes: DISK_BYTES })
    }

    pub fn get(&self, key: Key) -> Option<Compiled> {
        let path = self.path(key);
        let bytes = fs::read(&path).ok()?;
        let (digest, rest) = bytes.split_first_chunk::<32>()?;
        let (line, module) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')? + 1);
        if *digest != digest_of(key, line, module) {
            return None;
        }
        // The time decides what is evicted. A cache that is read-only still serves.
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(Compiled { module: module.to_vec(), placement: serde_json::from_slice(line).ok()? })
    }

    pub fn put(&self, key: Key, compiled: &Compiled) -> io::Result<()> {
        let mut line = serde_json::to_vec(&compiled.placement)?;
        line.push(b'\n');
        fs::create_dir_all(&self.folder)?;
        let mut draft = Draft::private(&self.path(key))?;
        for part in [&digest_of(key, &line, &compiled.module)[..], &line, &compiled.module] {
            draft.file().write_all(part)?;
        }
        draft.commit()?;
        self.evict()
    }

    /// Removes the modules that were used longest ago until the rest fit. Other files are not ours.
    fn evict(&self) -> io::Result<()> {
        let describe = |entry: fs::DirEntry| {
            let path =
                Some(entry.path()).filter(|path| path.extension().is_some_and(|it| it == EXTENSION))?;
            let file = entry.metadata().ok()?;
            Some((file.modified().ok()?, file.len(), path))
        };
        let mut entries: Vec<_> = self.folder.read_dir()?.flatten().filter_map(describe).collect();
        entries.sort();
        let mut total = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            total += bytes;
            if total > self.limit_bytes {
                // Another process may have been first.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    fn path(&self, key: Key) -> PathBuf {
        self.folder.join(format!("{key}.{EXTENSION}"))
    }
}

fn digest_of(key: Key, line: &[u8], module: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key.0).chain_update(line).chain_update(module).finalize().into()
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::Duration;

    use coralnpu_placement::record::{Device, Placed, Placement};

    use super::*;

    fn compiled(bytes: usize) -> Compiled {
        let dispatches = vec![Placed { device: Device::Npu, macs: Some(8), ..Placed::default() }];
        Compiled {
            module: vec![b'\n'; bytes],
            placement: Some(Placement { dispatches, ..Placement::default() }),
        }
    }

    #[test]
    fn any_damage_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let (disk, key) = (Disk { folder: folder.path().into(), limit_bytes: DISK_BYTES }, Key([1; 32]));
        disk.put(key, &compiled(9)).unwrap();
        assert_eq!(disk.get(key), Some(compiled(9)));
        let whole = fs::read(disk.path(key)).unwrap();
        for place in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[place] ^= 1;
            for damaged in [&flipped, &whole[..place]] {
                fs::write(disk.path(key), damaged).unwrap();
                assert_eq!(disk.get(key), None);
            }
        }
    }

    #[test]
    fn a_reader_never_sees_a_write_in_progress() {
        let folder = tempfile::tempdir().unwrap();
        let (disk, key) = (Disk { folder: folder.path().into(), limit_bytes: DISK_BYTES }, Key([1; 32]));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..20 {
                        disk.put(key, &compiled(50_000)).unwrap();
                        assert_eq!(disk.get(key), Some(compiled(50_000)));
                    }
                });
            }
        });
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn the_least_recently_used_module_is_evicted_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Disk { folder: folder.path().into(), limit_bytes: 25_000 };
        fs::write(folder.path().join("notes.txt"), vec![0; 50_000]).unwrap();
        let [used, unused, new] = [1, 2, 3].map(|byte| Key([byte; 32]));
        for (key, seconds) in [(used, 1), (unused, 2)] {
            disk.put(key, &compiled(10_000)).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
            File::open(disk.path(key)).unwrap().set_modified(time).unwrap();
        }
        disk.get(used).unwrap();
        disk.put(new, &compiled(10_000)).unwrap();
        assert_eq!([used, unused, new].map(|key| disk.get(key).is_some()), [true, false, true]);
        assert!(folder.path().join("notes.txt").exists());
    }
}
