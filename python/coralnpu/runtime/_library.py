"""Loads the runtime library into IREE's drivers, and reads its errors."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable

from iree.runtime import HalDriver, _binding

from coralnpu import _native

_MESSAGE_BYTES = 4096

#: Makes a driver that IREE does not cache. Its stubs leave this out.
create_stock_driver: Callable[[str], HalDriver] = vars(_binding)["create_hal_driver"]

_lock = threading.Lock()


@functools.cache
def _library() -> ctypes.CDLL:
    path = _native.library(_native.RUNTIME)
    library = ctypes.CDLL(str(path))
    library.coralnpu_private_defer.argtypes = [ctypes.c_bool]
    library.coralnpu_private_defer.restype = None
    library.coralnpu_private_choose_system.argtypes = [ctypes.c_char_p]
    library.coralnpu_private_choose_system.restype = None
    library.coralnpu_private_take_error.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
    library.coralnpu_private_take_error.restype = ctypes.c_size_t
    library.coralnpu_private_cycles.argtypes = []
    library.coralnpu_private_cycles.restype = ctypes.c_uint64
    # This flag cannot be taken back, so the library stays idle in the drivers of plain `iree.runtime`.
    library.coralnpu_private_defer(True)
    _binding.parse_flags(f"--executable_plugin={path}")
    return library


def create_driver(uri: str, *, open_now: bool, system: str = "") -> HalDriver:
    """A new local driver that can launch. It reads the settings now, or else at its first launch.

    If it reads them now, `system` replaces the variable `CORALNPU_SYSTEM`.
    """
    with _lock:
        library = _library()
        library.coralnpu_private_defer(not open_now)
        library.coralnpu_private_choose_system(os.fsencode(system))
        try:
            return create_stock_driver(uri)
        except (RuntimeError, ValueError) as error:
            if cause := take_error():
                raise type(error)(cause) from None
            raise
        finally:
            library.coralnpu_private_choose_system(b"")
            library.coralnpu_private_defer(True)


def take_error() -> str:
    """Why the library last failed, once. Its ABI gives IREE only a number."""
    buffer = ctypes.create_string_buffer(_MESSAGE_BYTES)
    length = _library().coralnpu_private_take_error(buffer, len(buffer))
    return buffer.raw[:length].decode(errors="replace")


def cycles() -> int:
    """The cycles of all that this thread has launched so far."""
    return int(_library().coralnpu_private_cycles())
