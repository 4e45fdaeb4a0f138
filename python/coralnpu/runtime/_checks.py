"""IREE's `check` module, which the stock runtime lacks. Without it a `check.*` operation is skipped."""

from typing import Any

import numpy as np
from iree.runtime import HalBufferView, HalDevice, VmModule, VmRef
from iree.runtime._binding import PyModuleInterface
from iree.runtime.array_interop import DeviceArray
from numpy.typing import NDArray

Array = NDArray[Any]


class CheckError(RuntimeError):
    """IREE passes on only its message."""


def create_module(device: HalDevice) -> VmModule:
    interface = PyModuleInterface("check", lambda _: _Checks(device))
    interface.export("expect_true", "0i_v", _Checks.expect_true)
    interface.export("expect_false", "0i_v", _Checks.expect_false)
    interface.export("expect_all_true", "0rr_v", _Checks.expect_all_true)
    interface.export("expect_eq", "0rrr_v", _Checks.expect_eq)
    interface.export("expect_almost_eq", "0rrrff_v", _Checks.expect_almost_eq)
    return interface.create()


class _Checks:
    def __init__(self, device: HalDevice) -> None:
        self._device = device

    def expect_true(self, value: int) -> None:
        if not value:
            raise CheckError("check.expect_true failed: got 0")

    def expect_false(self, value: int) -> None:
        if value:
            raise CheckError(f"check.expect_false failed: got {value}")

    def expect_all_true(self, _device: VmRef, values: VmRef) -> None:
        zeros = np.asarray(~_bytes(_array(self._device, values)).any(axis=-1))
        if zeros.any():
            raise CheckError(f"check.expect_all_true failed: the element at {_first(zeros)} is zero")

    def expect_eq(self, _device: VmRef, got: VmRef, expected: VmRef) -> None:
        _compare("expect_eq", _array(self._device, got), _array(self._device, expected), None)

    def expect_almost_eq(self, _device: VmRef, got: VmRef, expected: VmRef, atol: float, rtol: float) -> None:
        _compare("expect_almost_eq", _array(self._device, got), _array(self._device, expected), (rtol, atol))


def _array(device: HalDevice, view: VmRef) -> Array:
    values = view.deref(HalBufferView)
    assert values is not None
    # A copy, so that a traceback does not keep the device's memory.
    return np.array(DeviceArray(device, values).to_host())


def _bytes(array: Array) -> Array:
    """The bytes of each element, on a new last axis."""
    return array.reshape(*array.shape, 1).view(np.uint8)


def _first(flags: Array) -> list[int]:
    return [int(index) for index in np.unravel_index(flags.argmax(), flags.shape)]


def _compare(kind: str, got: Array, expected: Array, tolerance: tuple[float, float] | None) -> None:
    """Without a tolerance, which is relative and absolute, the bits must be the same."""
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        types = f"got {got.dtype}{list(got.shape)}, expected {expected.dtype}{list(expected.shape)}"
        raise CheckError(f"check.{kind} failed: {types}")
    if tolerance is None or got.dtype.kind in "biuc":
        wrong = np.asarray((_bytes(got) != _bytes(expected)).any(axis=-1))
    else:
        wrong = np.asarray(~np.isclose(got.astype(float), expected.astype(float), *tolerance, equal_nan=True))
    if wrong.any():
        first = _first(wrong)
        raise CheckError(
            f"check.{kind} failed: {wrong.sum()} of {wrong.size} elements differ, first at {first}: "
            f"got {got[tuple(first)]}, expected {expected[tuple(first)]}"
        )
