"""Writes files as a wheel, a tarball or a folder. The same files always give the same bytes."""

import base64
import csv
import gzip
import hashlib
import io
import stat
import tarfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

from dev.package.contents import File, Files

#: 1980, the earliest date that a ZIP archive holds.
_EPOCH = 315532800


def write_wheel(path: Path, files: Files, record_name: str) -> Path:
    """Adds the list of the files and their hashes, as `record_name`."""
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    for name, file in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(file.data).digest()).rstrip(b"=").decode()
        rows.writerow([name, f"sha256={digest}", len(file.data)])
    rows.writerow([record_name, "", ""])

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, file in (files | {record_name: File(record.getvalue().encode())}).items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | file.mode) << 16
            archive.writestr(entry, file.data, zipfile.ZIP_DEFLATED)
    return _write(path, File(buffer.getvalue()))


def write_tarball(path: Path, files: Files, links: Mapping[str, str] = {}) -> Path:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, file in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(file.data), file.mode, _EPOCH
            archive.addfile(entry, io.BytesIO(file.data))
        for name, target in links.items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode, entry.mtime = tarfile.SYMTYPE, target, 0o777, _EPOCH
            archive.addfile(entry)
    return _write(path, File(gzip.compress(buffer.getvalue(), compresslevel=6, mtime=0)))


def write_folder(folder: Path, files: Files, links: Mapping[str, str] = {}) -> Path:
    for name, file in files.items():
        _write(folder / name, file)
    for name, target in links.items():
        # Another file of this name may be IREE's own tool, and is not replaced.
        if not (folder / name).is_symlink() or (folder / name).readlink() != Path(target):
            (folder / name).symlink_to(target)
    return folder


def _write(path: Path, file: File) -> Path:
    """Replaces the file in one step, which also works for a program that is running."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(file.data)
        partial.chmod(file.mode)
        return partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
