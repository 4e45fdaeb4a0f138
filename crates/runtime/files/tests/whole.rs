//! What is on the disk after a write, and after one that fails.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use coralnpu_files::{Draft, write, write_into};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_link_and_the_permissions_behind_it_stay() {
    let folder = tempfile::tempdir().unwrap();
    let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o662)).unwrap();
    symlink(&file, &link).unwrap();
    write(&link, b"new").unwrap();
    assert!(link.is_symlink());
    assert_eq!((fs::read(&file).unwrap(), mode(&file)), (b"new".into(), 0o662));
}

#[test]
fn a_draft_that_is_dropped_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("file");
    fs::write(&file, "old").unwrap();
    Draft::new(&file).unwrap().file().write_all(b"new").unwrap();
    assert_eq!(fs::read(&file).unwrap(), b"old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn one_file_that_fails_leaves_no_other_and_no_folder() {
    let folder = tempfile::tempdir().unwrap();
    let files = ["good", "absent/bad"].map(|name| (name.to_owned(), vec![1]));
    let error = write_into(&folder.path().join("a/b"), &files).unwrap_err();
    assert!(!error.to_string().contains(".coralnpu"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_private_draft_has_its_extension_and_one_reader() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("key.module");
    let draft = Draft::private(&file).unwrap();
    let drafted = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(drafted.extension().unwrap(), "module");
    draft.commit().unwrap();
    assert_eq!(mode(&file), 0o600);
}
