//! A verified kernel as plain data. The reader turns the many spellings of MLIR into the few [`Kind`]s here.

mod affine;
mod arrays;
mod points;
mod types;

pub use affine::{AffineMap, Expr, IntegerSet, Operator};
pub use arrays::Pointers;
pub use coralnpu_mlir_text::Dtype;
pub use points::{Bounds, Points};
pub use types::{Type, dtype_named, supported};

use crate::Position;
use crate::ops::{Definition, Scalar};
use crate::tensor::Tensor;

coralnpu_graph::id!(
    /// Position in [`Function::values`].
    ValueId,
    "v"
);

#[derive(Debug)]
pub struct Module {
    pub functions: Vec<Function>,
}

#[derive(Debug)]
pub struct Function {
    pub name: String,
    pub position: Position,
    pub grid: [usize; 3],
    pub body: Block,
    pub values: Vec<Value>,
    /// For each argument, what is known of it before a run.
    pub bindings: Vec<Option<Binding>>,
}

/// What a compiler may assume of an argument.
#[derive(Clone, Debug)]
pub enum Binding {
    Scalar(Tensor),
    /// It points to an array of this shape.
    Array(Vec<usize>, Dtype),
}

#[derive(Debug)]
pub struct Value {
    /// As written, without the `%`.
    pub name: String,
    pub ty: Type,
    pub uses: usize,
    /// Whether its only use is in its own block, which frees it.
    pub dies_at_use: bool,
}

#[derive(Debug, Default)]
pub struct Block {
    pub arguments: Vec<ValueId>,
    pub ops: Vec<Op>,
    pub yields: Vec<ValueId>,
}

#[derive(Debug)]
pub struct Op {
    /// The op as it was written, which gives its name and its cost.
    pub definition: &'static Definition,
    pub kind: Kind,
    pub operands: Vec<ValueId>,
    pub results: Vec<ValueId>,
    pub position: Position,
}

/// What an op does. Each comment lists the operands.
#[derive(Debug)]
pub enum Kind {
    /// None. A splat is held as a scalar.
    Constant(Tensor),
    /// The scalar op's own, then the unread `outs` of a named `linalg` op.
    Elementwise(Scalar),
    /// None. It reads as zeros.
    Empty,
    /// The scalar.
    Splat,
    /// The source, then unread sizes.
    Reshape,
    /// Each element.
    FromElements,
    /// The tensor and the indices.
    Extract,
    /// The scalar, the tensor and the indices.
    Insert,
    /// The source, then the slice's.
    ExtractSlice(Slice),
    /// The source, the destination, then the slice's.
    InsertSlice { slice: Slice, in_place: bool },
    /// The inputs, then the outputs.
    Structured(Box<Structured>),
    /// None. A `dense` one counts as the whole iteration space, and any other as its own loop.
    LoopIndex { dimension: usize, dense: bool },
    /// The two factors and the start of the sum, with the same leading batch dimensions.
    Matmul,
    /// The bounds, the step and the first value of each carried argument.
    For(Block),
    /// The condition.
    If(Box<[Block; 2]>),
    /// None.
    CoreId,
    /// The pointer, the dynamic sizes and the dynamic strides.
    View(Box<View>),
    /// The view, then the slice's.
    Subview(Slice),
    /// The partitions.
    Distributed,
    /// The view, the views of indices and the captured integers.
    Tile(Box<Tile>),
    /// The tile.
    Load,
    /// The tensor and the tile.
    Store,
    /// None. The set is over a core and its group.
    Produce(IntegerSet, Block),
    /// The future and the identity. The set gives the consumers.
    Reduce(IntegerSet, Block),
}

/// A list in which each `None` takes the next operand.
pub type Mixed = Vec<Option<i64>>;

/// Its operands are those of the offsets, the sizes and the strides, in that order.
#[derive(Clone, Debug)]
pub struct Slice {
    pub offsets: Mixed,
    pub sizes: Mixed,
    pub strides: Mixed,
}

#[derive(Debug)]
pub struct Structured {
    pub inputs: usize,
    /// One for each operand. That of an output picks every parallel loop once.
    pub maps: Vec<AffineMap>,
    pub extents: Vec<usize>,
    pub reduces: Vec<bool>,
    pub body: Block,
    /// Whether the body combines two partial results, so that it can fold halves.
    pub is_combiner: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Hbm,
    /// That of the given core, or else of the running one.
    Lx(Option<usize>),
}

#[derive(Debug)]
pub struct View {
    pub sizes: Mixed,
    pub strides: Mixed,
    pub space: Space,
    pub coordinates: Option<IntegerSet>,
}

/// A direct or an indirect tile. Its variables are the dimensions of `set`, then the captured integers.
#[derive(Debug)]
pub struct Tile {
    pub set: IntegerSet,
    pub order: AffineMap,
    /// The origin of a direct tile, over the captured integers alone.
    pub origin: Option<AffineMap>,
    pub subscripts: Vec<Subscript>,
    pub points: Points,
}

#[derive(Clone, Debug)]
pub enum Subscript {
    Direct(Expr),
    /// An integer read at these subscripts from the next view of indices.
    Indirect(Vec<Expr>),
}

impl Module {
    /// The function called `name`, or with no name the only one.
    pub fn function(&self, name: Option<&str>) -> Result<&Function, String> {
        let names = || self.functions.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
        match (name, &self.functions[..]) {
            (None, [only]) => Ok(only),
            (None, _) => Err(format!("has several functions, so one must be named: {}", names())),
            (Some(name), all) => (all.iter().find(|it| it.name == name))
                .ok_or_else(|| format!("has no function {name:?}; it has {}", names())),
        }
    }
}

impl Function {
    pub fn cores(&self) -> usize {
        self.grid.iter().product()
    }

    pub fn ty(&self, value: ValueId) -> &Type {
        &self.values[value].ty
    }

    pub fn arguments(&self) -> impl Iterator<Item = &Value> {
        self.body.arguments.iter().map(|&argument| &self.values[argument])
    }
}

impl Block {
    /// Its ops and all inside them, as they are written.
    pub fn walk(&self) -> Vec<&Op> {
        let mut found = Vec::new();
        for op in &self.ops {
            found.push(op);
            found.extend(op.blocks().iter().flat_map(Self::walk));
        }
        found
    }

    pub fn producer(&self, value: ValueId) -> Option<&Op> {
        self.ops.iter().find(|op| op.results.contains(&value))
    }

    /// If `yielded` is an associative op on `total`, which has no other use, that op and its other operand.
    pub fn accumulation(&self, values: &[Value], total: ValueId, yielded: ValueId) -> Option<(&Op, ValueId)> {
        let op = self.producer(yielded).filter(|_| values[total].uses == 1 && values[yielded].uses == 1)?;
        let Kind::Elementwise(scalar) = op.kind else { return None };
        scalar.identity(values[yielded].ty.element())?;
        let side = op.operands[..2].iter().position(|&operand| operand == total)?;
        Some((op, op.operands[1 - side]))
    }
}

impl Op {
    pub fn blocks(&self) -> &[Block] {
        match &self.kind {
            Kind::For(body) | Kind::Produce(_, body) | Kind::Reduce(_, body) => std::slice::from_ref(body),
            Kind::Structured(op) => std::slice::from_ref(&op.body),
            Kind::If(branches) => &**branches,
            _ => &[],
        }
    }
}

impl Structured {
    /// The associative op by which the body adds a term to its only result, if it has that form.
    pub fn combiner(&self, values: &[Value]) -> Option<&Op> {
        let [yielded] = self.body.yields[..] else { return None };
        Some(self.body.accumulation(values, self.body.arguments[self.inputs], yielded)?.0)
    }
}

impl Slice {
    /// The dimensions that a view of the type `result` keeps. It may drop those of size 1.
    pub fn kept(&self, result: &Type) -> Option<Vec<usize>> {
        let Type::View(extents, _) = result else { return None };
        let mut kept = Vec::new();
        for (axis, size) in self.sizes.iter().enumerate() {
            if extents.get(kept.len()).is_some_and(|extent| extent.map(|it| it as i64) == *size) {
                kept.push(axis);
            } else if *size != Some(1) {
                return None;
            }
        }
        (kept.len() == extents.len()).then_some(kept)
    }

    /// The three lists, with `dynamic` giving the entries that are operands.
    pub fn resolve<T>(
        &self,
        constant: impl Fn(i64) -> T,
        dynamic: impl IntoIterator<Item = T>,
    ) -> [Vec<T>; 3] {
        let mut dynamic = dynamic.into_iter();
        [&self.offsets, &self.sizes, &self.strides].map(|list| resolve(list, &constant, &mut dynamic))
    }
}

impl Tile {
    /// The subscripts at which each view of indices is read.
    pub fn index_reads(&self) -> impl Iterator<Item = &[Expr]> {
        self.subscripts.iter().filter_map(Subscript::as_indirect)
    }

    pub fn index_views(&self) -> usize {
        self.index_reads().count()
    }
}

impl Subscript {
    pub fn as_indirect(&self) -> Option<&[Expr]> {
        if let Self::Indirect(inner) = self { Some(inner) } else { None }
    }
}

pub fn resolve<T>(
    list: &Mixed,
    constant: impl Fn(i64) -> T,
    dynamic: &mut impl Iterator<Item = T>,
) -> Vec<T> {
    list.iter().filter_map(|entry| entry.map(&constant).or_else(|| dynamic.next())).collect()
}
