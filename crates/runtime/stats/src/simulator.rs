//! The back ends that can run a kernel, and what their cycle counts mean.

/// The features of a core without the matrix unit.
pub const FEATURES_WITHOUT_ZVT: &str =
    "--coralnpu-target-cpu-features=+m,+f,+zbb,+zvl128b,+zve32f,+zfbfmin,+zvfbfmin,+zvfbfwma";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Simulator {
    #[default]
    Builtin,
    Mpact,
    Spike,
    Verilator,
    Fpga,
}

/// The values of `cycles.basis`.
pub mod basis {
    pub const ESTIMATE: &str = "estimate";
    pub const INSTRUCTIONS: &str = "instructions";
    pub const MEASURED: &str = "measured";

    /// The sentence that goes under a table of cycles.
    pub fn note(basis: &str) -> &'static str {
        match basis {
            INSTRUCTIONS => "Cycles are counts of instructions: this simulator has no model of time.",
            MEASURED => "Cycles are measured by the core's own counter.",
            _ => "Cycles are estimates from the simulator's model of the core.",
        }
    }
}

impl Simulator {
    pub const NAMES: &str = "builtin, mpact, spike, verilator, fpga or hw";

    pub fn from_name(name: &str) -> Option<Self> {
        let all = [Self::Builtin, Self::Mpact, Self::Spike, Self::Verilator, Self::Fpga];
        all.into_iter().find(|it| it.name() == name).or((name == "hw").then_some(Self::Fpga))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Builtin => "builtin",
            Self::Mpact => "mpact",
            Self::Spike => "spike",
            Self::Verilator => "verilator",
            Self::Fpga => "fpga",
        }
    }

    pub fn basis(self) -> &'static str {
        match self {
            Self::Builtin => basis::ESTIMATE,
            Self::Mpact | Self::Spike => basis::INSTRUCTIONS,
            Self::Verilator | Self::Fpga => basis::MEASURED,
        }
    }

    /// Whether every build of it has the matrix unit. PyPI's Spike does not, and a board may not.
    pub fn always_has_zvt(self) -> bool {
        !matches!(self, Self::Spike | Self::Fpga)
    }

    pub fn has_dma(self) -> bool {
        !matches!(self, Self::Spike | Self::Verilator)
    }
}
