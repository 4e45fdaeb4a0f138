"""The four ways in which a dispatch gets its code, and a compile that asserts which it was."""

from pathlib import Path

from dev.command import GENERAL, STOCK_HOST
from tests.plugin_support import NPU, Compiled, iree_compile

FLAGS = {
    "tuned": [NPU],
    "general": [NPU, GENERAL],
    "host": [
        "--iree-hal-target-backends=llvm-cpu,coralnpu",
        "--iree-llvmcpu-target-cpu=host",
        "--coralnpu-roofline-speedup-threshold=1e9",
    ],
    "cpu-only": list(STOCK_HOST),
}
CODEGENS = {"tuned": {"rvv", "zvt"}, "general": {"general"}, "host": {None}}


class CpuOnly(Compiled):
    """The plugin is loaded and the NPU is not named, so there is no placement."""

    def __init__(self, folder: Path, source: str, *flags: str) -> None:
        folder.mkdir(exist_ok=True)
        self.folder, self.path = folder, folder / "module.vmfb"
        (folder / "source.mlir").write_text(source)
        iree_compile(folder / "source.mlir", self.path, *flags)


def compile_for(
    device: str, folder: Path, source: str, *flags: str, may_be_general: bool = False
) -> Compiled:
    if device == "cpu-only":
        return CpuOnly(folder, source, *FLAGS[device], *flags)
    module = Compiled(folder, source, *FLAGS[device], *flags)
    allowed = CODEGENS[device] | ({"general"} if may_be_general and device == "tuned" else set())
    assert {it["device"] for it in module.placement} == {"host" if device == "host" else "npu"}
    assert set(module.codegens) <= allowed, [it["reason"] for it in module.placement]
    return module
