//! Turns a KTIR kernel into a function on tensors: arrays go in, and those that it writes come out.
//!
//! The grid and the loops become **axes**: leading dimensions of every tensor, so that each op is emitted once for
//! all cores and iterations. Integers that the kernel computes from its place and from constants are evaluated
//! here, as tables over the axes, and box tiles at such addresses become slices. A loop whose iterations depend on
//! each other, or whose bounds are not known, stays an `scf.for` around the ops inside it.

#![forbid(unsafe_code)]

mod address;
mod arguments;
mod builder;
mod compute;
mod control;
mod dependence;
mod host;
mod loops;
mod memory;
mod ops;
mod scalar;
mod signature;
mod structured;
mod value;
mod wide;
mod window;

use coralnpu_ktir::ir::{Block, Function, Kind, Pointers, ValueId};
use coralnpu_ktir::{Error, ErrorKind, Position};
use coralnpu_mlir_text::syntax::quoted;
pub use signature::{Parameter, signature};

use self::address::{Tile, View};
use self::builder::Builder;
use self::dependence::Access;
use self::value::{Label, Value};
use self::wide::Reach;
use self::window::Flat;

/// Why an attempt ended.
enum Stop {
    /// It cannot be done for all points of the open axes at once.
    NeedsOrder,
    Refused(Error),
}

type Result<T> = std::result::Result<T, Stop>;

#[derive(Clone)]
enum Slot<'k> {
    Unset,
    Data(Value),
    View(View),
    Tile(Tile<'k>),
}

struct Lowering<'k> {
    function: &'k Function,
    pointers: Pointers,
    out: Builder<'k>,
    slots: Vec<Slot<'k>>,
    reaches: Vec<Reach>,
    /// For each `index` that may not fit 32 bits, the same as an `i64`, if that is known.
    twins: Vec<Option<Value>>,
    /// For each argument that is an array, what it holds by now.
    arrays: Vec<Option<Flat>>,
    /// The open axes, outermost first, and those of their points that run.
    axes: Vec<Label>,
    mask: Value,
    axes_made: usize,
    /// The loads and stores inside the open axes.
    accesses: Vec<Access>,
    /// The core's place in the grid.
    place: [Value; 3],
    /// The counters of the structured op that is open.
    counters: Vec<Value>,
    /// How many more ops may be lowered, failed attempts included.
    fuel: usize,
}

const FUEL: usize = 100_000;

fn refusal(position: Position, cause: impl std::fmt::Display) -> Error {
    position.error(ErrorKind::Unsupported, format!("cannot be lowered for the NPU: {cause}"))
}

/// Gives a `func.func` of the same name, with the [`signature`]. Its ops are located in `file`.
pub fn lower(function: &Function, file: &str) -> coralnpu_ktir::Result<String> {
    let parameters = signature(function)?;
    let mut lowering = Lowering {
        function,
        pointers: Pointers::of(function),
        out: Builder::new(file, function.position),
        slots: vec![Slot::Unset; function.values.len()],
        reaches: wide::reaches(function),
        twins: vec![None; function.values.len()],
        arrays: vec![None; parameters.len()],
        axes: Vec::new(),
        mask: Value::truth(),
        axes_made: 0,
        accesses: Vec::new(),
        place: [0; 3].map(Value::index),
        counters: Vec::new(),
        fuel: FUEL,
    };
    let arguments = lowering.enter(&parameters);
    match lowering.grid(2) {
        Ok(()) => {}
        Err(Stop::Refused(error)) => return Err(error),
        Err(Stop::NeedsOrder) => return Err(refusal(lowering.out.position(), "a tensor would be too large")),
    }
    lowering.out.move_to(function.position);
    let results = lowering.leave(&parameters, &arguments);
    let arguments: Vec<_> = arguments.into_iter().flatten().collect();
    Ok(lowering.out.function(format_args!("@{}", quoted(&function.name)), &arguments, &results))
}

impl Lowering<'_> {
    fn refuse<T>(&self, cause: impl std::fmt::Display) -> Result<T> {
        Err(Stop::Refused(refusal(self.out.position(), cause)))
    }

    fn data(&self, value: ValueId) -> Result<Value> {
        match &self.slots[value] {
            Slot::Data(value) => Ok(value.clone()),
            _ => self.refuse("a view or a tile is passed through a loop or a condition"),
        }
    }

    fn all_data(&self, values: &[ValueId]) -> Result<Vec<Value>> {
        values.iter().map(|&value| self.data(value)).collect()
    }

    /// The arrays that the blocks store to.
    fn written(&self, blocks: &[Block]) -> Vec<usize> {
        let stores = blocks.iter().flat_map(|block| block.walk()).filter(|op| matches!(op.kind, Kind::Store));
        let mut arrays: Vec<_> = stores.filter_map(|op| self.pointers.base(op.operands[1])).collect();
        arrays.sort_unstable();
        arrays.dedup();
        arrays
    }
}
