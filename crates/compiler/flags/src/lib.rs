//! Every `--coralnpu-*` flag, with its type, its default and its line of `--help`. A test holds `docs/flags.md` to this.

#![forbid(unsafe_code)]

pub mod private;

use coralnpu_target::Features;

use self::Kind::*;

/// The host parses a `Bool`. It holds the others as text, so that a bad value gets the same error wherever it was
/// given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Int,
    Double,
    Text,
}

pub struct Flag {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    help: &'static str,
}

impl Flag {
    pub fn description(&self) -> String {
        let kind = match self.kind {
            Bool => "bool",
            Int => "int",
            Double => "double",
            Text => "string",
        };
        let default = if self.default.is_empty() { "empty" } else { self.default };
        format!("{} ({kind}, default: {default})", self.help)
    }
}

/// Google's scripts pass this flag, which its own copy of IREE has and the stock one lacks.
const GOOGLES_IREE_FLAG: Flag = Flag {
    name: "iree-global-opt-experimental-disable-conv-generalization",
    kind: Bool,
    default: "false",
    help: "Accepted and ignored: the Coral NPU plugin compiles a convolution alike in either form",
};

macro_rules! flags {
    ($($name:literal: $kind:ident = $default:expr, $help:literal;)*) => {
        pub static FLAGS: &[Flag] = &[
            $(Flag { name: concat!("coralnpu-", $name), kind: $kind, default: $default, help: $help },)*
            GOOGLES_IREE_FLAG,
        ];
    };
}

flags! {
    "system": Text = "reference",
        "The chip and board: a name that `coralnpu systems` lists, or a TOML file. The next flags change it";
    "target-cpu-features": Text = Features::DEFAULT_LIST,
        "The NPU's features, as an LLVM list; +m,+f,+zvl128b,+zve32f is the core with no matrix unit";
    "target-abi": Text = "ilp32", "The ABI of general kernels: ilp32 or ilp32f";
    "dtcm-size-kb": Int = "32", "KiB of DTCM; without this flag, a linker script or the system gives the size";
    "linker-script-path": Text = "",
        "A linker script that gives the memory map; coralnpu_tcm_highmem.ld is built in";
    "dma": Text = "off", "on to fetch tiles with the reference SoC's DMA engine while the core computes, or off";
    "memory-latency": Int = "10", "Cycles to every external memory; without this flag, the system gives each its own";

    "roofline-speedup-threshold": Double = "1.0",
        "The estimated speed-up that puts a dispatch on the NPU; 0 puts every supported one there";
    "codegen": Text = "tuned", "tuned, or general to compile every kernel with IREE's riscv32 code generator";
    "fast-math": Bool = "true", "Use quicker approximations of tanh, exp and erf";

    "batch": Int = "0", "The size of each argument's first dimension, where that is dynamic; 0 leaves it so";
    "stack-size-kb": Int = "4", "KiB of DTCM for the stack";
    "dtcm-reserve-kb": Int = "4", "KiB of DTCM that are kept for static data";
    "dtcm-buffers-per-operand": Int = "1", "Size tiles as if each had this many copies in DTCM";
    "num-vector-registers": Int = "32", "The most vector registers that a kernel may use";
    "max-loop-unrolling": Int = "32", "The most copies of a loop's body; 1 turns unrolling off";

    "link-executables": Bool = "false", "Link the kernels of all dispatches into one program, which must fit ITCM";
    "link-embedded": Bool = "true", "Accepted and ignored: every kernel is a static program";
    "embedded-linker-path": Text = "", "The linker of general kernels, in place of IREE's iree-lld";
    "debug-symbols": Bool = "false", "Give the kernels' ELF files symbols, and keep general kernels' line tables";
    "keep-linker-artifacts": Bool = "false", "Keep the linker's inputs and outputs, and say where they are";

    "export-to": Text = "", "A directory to write the model to as firmware; all of it must run on the NPU";
    "export-name": Text = "model", "Starts the name of each exported file and symbol";
    "export-function": Text = "", "The function to export, if there are several; the module loses the others";
    "export-form": Text = "both", "host for firmware that a host MCU drives, core for the core alone, or both";

    "dump-kernels-to": Text = "", "A directory to write each kernel's ELF file and disassembly to";
    "dump-placement-to": Text = "", "A file to write where each dispatch runs and why, as JSON";
    "dump-plan-to": Text = "", "A file to write the plan of each launch to: its kernels, buffers and loops";
    "dump-affinity-profile-format": Text = "none",
        "Report the work of each device: none, pretty, verbose, csv or json";
    "dump-affinity-profile-file": Text = "",
        "The file of the affinity profile; empty is standard error, and - standard output";
    "dump-register-allocation-report-format": Text = "none",
        "Report the loops, vector registers and spills of each kernel: none, pretty or json";
    "dump-register-allocation-report-dir": Text = "",
        "The directory of the register reports; empty is standard error, and - standard output";
    "dump-register-allocation-report-filter": Text = ".*dispatch.*|main",
        "A regular expression that the whole name of a reported kernel must match";
    "dump-metrics-format": Text = "none", "Report the code size and memory use of each kernel: none, pretty or json";
    "dump-metrics-dir": Text = "", "The directory of the metrics; empty is standard error, and - standard output";
    "debug": Bool = "false", "Trace the plugin's passes and its attempts at each kernel on standard error";
}
