"""Starts the `coralnpu` command, with the IREE of this Python environment."""

import importlib.util
import os
import signal
import subprocess
from pathlib import Path

from coralnpu import _native

_IREE_VARIABLE = "CORALNPU_IREE_BIN"
ERROR_PREFIX = "coralnpu: error: "


def environment() -> dict[str, str]:
    """The variables for the command. An IREE that the user has chosen is kept."""
    variables = dict(os.environ)
    if not variables.get(_IREE_VARIABLE) and (scripts := _iree_scripts()):
        variables[_IREE_VARIABLE] = str(scripts)
    return variables


def run(
    *words: str | os.PathLike[str], name: str = "coralnpu", stdin: bytes = b"", scratch: str | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Runs the command under `name` and captures what it prints. The caller checks its status.

    Its temporary files go into `scratch`, where the caller can remove them even if it is killed.
    """
    return subprocess.run(
        [name, *words],
        executable=_native.command(),
        env=environment() | ({"TMPDIR": scratch} if scratch else {}),
        input=stdin,
        capture_output=True,
        check=False,
    )


def cause(failed: subprocess.CompletedProcess[bytes]) -> str:
    """The message of a run that failed."""
    _, _, message = failed.stderr.decode(errors="replace").rpartition(ERROR_PREFIX)
    if failed.returncode < 0:
        return message.strip() or f"coralnpu was ended by a signal: {signal.strsignal(-failed.returncode)}"
    return message.strip() or f"coralnpu ended with status {failed.returncode}"


def _iree_scripts() -> Path | None:
    """Where pip put the scripts of the IREE that this interpreter imports, whatever the scheme."""
    spec = importlib.util.find_spec("iree")
    for package in (spec and spec.submodule_search_locations) or ():
        site = Path(package).parent
        # `--target` puts them inside; every other scheme has PREFIX/lib/pythonX.Y/site-packages.
        for scripts in (site / "bin", site.parent.parent.parent / "bin"):
            if (scripts / "iree-compile").is_file():
                return scripts
    return None
