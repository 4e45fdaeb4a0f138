"""The build backend (PEP 517 and 660) behind `pip install` of the repository."""

import os
import subprocess
from pathlib import Path

from dev.package import archives, contents, wheels
from dev.package.contents import ROOT, VERSION, File, under
from dev.package.wheels import WHOLE


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    files = wheels.all_files(contents.prefix(contents.build()))
    return WHOLE.write(Path(wheel_directory), files).name


def build_editable(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """The package is then python/ itself, and uses what cargo last built."""
    contents.build()
    return WHOLE.write(Path(wheel_directory), {"coralnpu.pth": File(os.fsencode(ROOT / "python"))}).name


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    """Lets pip resolve the dependencies before the long build."""
    return archives.write_folder(Path(metadata_directory, WHOLE.info_folder), WHOLE.info()).name


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    names = os.fsdecode(listed).split("\0")[:-1]
    files = {name: File((ROOT / name).read_bytes(), os.access(ROOT / name, os.X_OK)) for name in names}
    stem = f"{WHOLE.name}-{VERSION}"
    path = Path(sdist_directory, f"{stem}.tar.gz")
    return archives.write_tarball(path, under(stem, files | {"PKG-INFO": WHOLE.metadata()})).name
