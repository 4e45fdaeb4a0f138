//! The flat list of commands that runs a launch, and the walk through it that every back end shares.

use crate::{Image, Kernel};

/// Repeats are nested no deeper, so that a driver's counters have a fixed size.
pub const MAX_DEPTH: usize = 4;

/// The most commands that one launch may carry out.
pub const MAX_COMMANDS_DONE: u64 = 1 << 26;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Writes one word of the address [`table`](crate::table).
    Point(Pointer),
    /// Copies the segments of the kernel at this position into the TCMs.
    Load(usize),
    /// Runs that kernel. Its segments are in place.
    Run(usize),
    /// Carries out the commands up to its `End` so many times, and at least once.
    Repeat(u32),
    End,
}

/// The address `base + offset + Σ strides[d] · (turns made by the Repeat at depth d)`, modulo 2³².
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer {
    /// Where the address goes, in bytes from the start of DTCM.
    pub slot: u32,
    pub base: Base,
    pub offset: u32,
    /// From the outermost `Repeat` inwards. Those that are left out at the end are 0.
    pub strides: Vec<i32>,
}

/// A buffer in external memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Constants,
    Arena,
    Binding(usize),
}

impl Base {
    /// Its position in the list of the constants, the arena and each binding.
    pub fn index(self) -> usize {
        match self {
            Self::Constants => 0,
            Self::Arena => 1,
            Self::Binding(index) => 2 + index,
        }
    }

    pub fn from_index(index: usize) -> Self {
        match index {
            0 => Self::Constants,
            1 => Self::Arena,
            _ => Self::Binding(index - 2),
        }
    }

    /// Where the table has its address, unless a command says otherwise.
    pub fn slot(self) -> u32 {
        4 * self.index() as u32
    }
}

impl Command {
    /// Points the table at each buffer, and then loads and runs each kernel in turn.
    pub fn in_order(bindings: usize, kernels: usize) -> Vec<Self> {
        let point =
            |base: Base| Self::Point(Pointer { slot: base.slot(), base, offset: 0, strides: Vec::new() });
        let points = (0..2 + bindings).map(Base::from_index).map(point);
        points.chain((0..kernels).flat_map(|kernel| [Self::Load(kernel), Self::Run(kernel)])).collect()
    }
}

/// One run of a kernel, with what has to be copied into the TCMs before it.
pub struct Turn<'a> {
    /// Stretches of the table: an address in DTCM, and the bytes.
    pub table: Vec<(u32, Vec<u8>)>,
    pub loads: Vec<&'a Kernel>,
    pub kernel: &'a Kernel,
}

impl<Constants> Image<Constants> {
    /// The runs of a valid image in order, where `addresses` are those of the buffers by [`Base::index`].
    pub fn turns<'a>(&'a self, addresses: &'a [u32]) -> impl Iterator<Item = Turn<'a>> {
        struct Open {
            body: usize,
            count: u32,
            turns: u32,
        }
        let (mut next, mut open) = (0, Vec::<Open>::new());
        std::iter::from_fn(move || {
            let (mut table, mut loads) = (Vec::<(u32, Vec<u8>)>::new(), Vec::new());
            loop {
                next += 1;
                match *self.commands.get(next - 1)? {
                    Command::Point(Pointer { slot, base, offset, ref strides }) => {
                        let moves =
                            strides.iter().zip(&open).map(|(&by, it)| it.turns.wrapping_mul(by as u32));
                        let address = moves.chain([offset]).fold(addresses[base.index()], u32::wrapping_add);
                        let at = self.memory.dtcm_base + slot;
                        match table.last_mut().filter(|(start, bytes)| start + bytes.len() as u32 == at) {
                            Some((_, bytes)) => bytes.extend(address.to_le_bytes()),
                            None => table.push((at, address.to_le_bytes().into())),
                        }
                    }
                    Command::Load(kernel) => loads.push(&self.kernels[kernel]),
                    Command::Run(kernel) => {
                        return Some(Turn { table, loads, kernel: &self.kernels[kernel] });
                    }
                    Command::Repeat(count) => open.push(Open { body: next, count, turns: 0 }),
                    Command::End => {
                        let mut innermost = open.pop()?;
                        innermost.turns += 1;
                        if innermost.turns < innermost.count {
                            next = innermost.body;
                            open.push(innermost);
                        }
                    }
                }
            }
        })
    }
}
