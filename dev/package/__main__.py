"""Builds the project, then stages the two wheels and the tarball, and prints their paths."""

import argparse
import platform
import sys
from pathlib import Path

from dev.package import archives, contents, wheels
from dev.package.contents import LAUNCHERS, ROOT, RUNTIME_LIBRARY, VERSION, File, PackageError, under


def stage(folder: Path) -> list[Path]:
    prefix = contents.prefix(contents.build())
    name = f"coralnpu-{VERSION}-linux-{platform.machine()}"
    files, links = under(name, prefix | contents.notices()), under(name, LAUNCHERS)
    tarball = archives.write_tarball(folder / f"{name}.tar.gz", files, links)
    return [*wheels.write_both(folder, prefix), tarball]


def stage_runtime(folder: Path, triple: str) -> Path:
    contents.cargo("build", "--release", "--package=coralnpu-runtime", f"--target={triple}")
    library = File(
        (contents.target_folder() / triple / "release" / RUNTIME_LIBRARY).read_bytes(), executable=True
    )
    return wheels.RUNTIME.write(folder, wheels.runtime_files(library), machine=triple.partition("-")[0])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/package", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist", help="the default is dist/")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--unpacked", action="store_true", help="write only bin/, lib/ and crt/, as they are")
    kind.add_argument("--target", metavar="TRIPLE", help="write only the runtime wheel, for this Rust target")
    options = parser.parse_args()
    try:
        if options.unpacked:
            made = [archives.write_folder(options.folder, contents.prefix(contents.build()), LAUNCHERS)]
        elif options.target:
            made = [stage_runtime(options.folder, options.target)]
        else:
            made = stage(options.folder)
    except (PackageError, OSError) as error:
        sys.exit(f"{parser.prog}: error: {error}")
    print(*made, sep="\n")


if __name__ == "__main__":
    main()
