"""Calls a function in a process of its own, because the reference kernels abort on what they dislike."""

import os
import pickle
import signal
import traceback
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


class CrashError(Exception):
    """The process was ended by a signal, which the message names."""


def isolated(function: Callable[[], Result], cpu_seconds: int = 60) -> Result:
    """What the function returns or raises. What it prints is dropped."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
            outcome: Result | Exception
            try:
                outcome = function()
            except Exception as error:
                error.add_note(traceback.format_exc())
                outcome = error
            with open(writing, "wb") as pipe:
                pickle.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as answer:
        data = answer.read()
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) < 0:
        raise CrashError(signal.strsignal(-status))
    result: Result | Exception = pickle.loads(data)
    if isinstance(result, Exception):
        raise result
    return result
