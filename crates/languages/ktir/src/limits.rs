//! What a kernel may ask for. `docs/languages.md` states the main figures.

pub const TEXT_BYTES: usize = 16 << 20;

/// What the uses of aliases stand for, in all.
pub const ALIASED_BYTES: usize = 64 << 20;

pub const NAME_BYTES: usize = 1024;

/// Regions, brackets and types inside each other. The reader and the interpreter recurse on them.
pub const NESTING: usize = 48;

/// Operators in one affine expression.
pub const AFFINE_OPERATORS: usize = 256;

/// Of a function, a loop or a body. Each may be looked for among all the ops.
pub const ARGUMENTS: usize = 1024;

pub const RANK: usize = 12;

/// Of a tensor, a tile or an iteration space. LX holds far fewer.
pub const ELEMENTS: usize = 1 << 24;

/// The points that the reader visits to list all the tiles of a file that are not boxes.
pub const LISTED_POINTS: usize = 1 << 23;

pub const CORES: usize = 4096;

/// The values of a function times its cores. The interpreter keeps them all.
pub const CORE_VALUES: usize = 1 << 24;

/// The elements of all constants of a function. They take no LX, so that does not bound them.
pub const CONSTANT_ELEMENTS: usize = 1 << 27;

/// The iterations of all loops on one core.
pub const ITERATIONS: u64 = 1 << 26;

/// The ops in a trace. Each core has an equal share.
pub const TRACED_OPS: usize = 1 << 25;
