"""Runs the command on a small disk, under limits, or until it is interrupted."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from dev.command import CORALNPU, execute, variables

ON_HOST = "--coralnpu-roofline-speedup-threshold=1e9"

MOUNTED = """
disk=$1 options=$2 tools=$3; shift 3
PATH=$tools mount -t tmpfs -o "$options" small "$disk" || exit 99
"$@"
status=$?
PATH=$tools find "$disk" -mindepth 1 -printf '%P\\n' >"$disk.left"
exit $status
"""


def on_small_disk(disk, options, *words, env=None):
    """Runs the command with a tmpfs at `disk` that only it sees. Also gives the files left there."""
    unshare = [shutil.which("unshare") or "false", "--user", "--map-root-user", "--mount"]
    disk.mkdir(exist_ok=True)
    if execute(*unshare, "mount", "-t", "tmpfs", "small", disk, check=False).returncode != 0:
        pytest.skip("this user cannot have a mount namespace")
    script = ["/bin/sh", "-c", MOUNTED, "sh", disk, options, os.environ["PATH"]]
    done = execute(*unshare, *script, CORALNPU, *words, env=env, check=False)
    return done, disk.with_suffix(".left").read_text().splitlines()


def limited(limits, *words, env=None):
    """Runs the command under the flags of `ulimit`."""
    return execute(
        "bash", "-c", f'ulimit {limits} && exec "$@"', "bash", CORALNPU, *words, env=env, check=False
    )


def start(*words, env=None, ignored=()):
    """Starts the command as a shell does in a terminal: in a group of its own, and hearing signals."""

    def set_signals():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)

    return subprocess.Popen(
        [CORALNPU, *words],
        env=variables(env),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=set_signals,
    )


def wait_until(process, holds):
    while not holds():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def interrupt(process, number, once):
    """Ctrl-C goes to the whole group, and any other signal to the command alone."""
    wait_until(process, once)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    _, stderr = process.communicate(timeout=30)
    assert (process.returncode, stderr) == (-number, f"coralnpu: interrupted by {number.name}\n")


def tools_of(process):
    """The names of the programs that still run in the command's group."""
    names = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat") as file:
                name, _, rest = file.read().partition("(")[2].rpartition(") ")
        except OSError:
            continue
        state, _, group = rest.split()[:3]
        if int(group) == process.pid and state != "Z":
            names.append(name)
    return names
