//! A view of a structured `linalg` operation, named or generic.

use coralnpu_mlir::{AffineKind, AffineMap, Attribute, Block, Operation, Value};

pub struct Linalg<'m> {
    pub op: Operation<'m>,
    pub inputs: Vec<Value<'m>>,
    /// The initial value of each result.
    pub outputs: Vec<Value<'m>>,
    /// One for each input, then one for each output.
    pub maps: Vec<AffineMap<'m>>,
    pub body: Block<'m>,
}

impl<'m> Linalg<'m> {
    /// Gives `None` for any other operation, and for one on buffers.
    pub fn new(op: Operation<'m>) -> Option<Self> {
        let maps = op.indexing_maps().filter(|_| !op.results().is_empty())?;
        let mut inputs = op.operands();
        let outputs = inputs.split_off(inputs.len().checked_sub(op.results().len())?);
        Some(Self { op, inputs, outputs, maps, body: op.body()? })
    }

    pub fn loops(&self) -> std::ops::Range<usize> {
        0..self.maps[0].dimensions()
    }

    /// Each static dimension of an operand that one loop indexes alone: that loop, and the size.
    pub fn ranges(&self) -> impl Iterator<Item = (usize, usize)> {
        let operands = self.op.operands().into_iter().zip(&self.maps);
        let dimensions =
            operands.flat_map(|(operand, map)| map.results().into_iter().zip(operand.ty().dimensions()));
        dimensions.filter_map(|(expr, size)| match expr.kind() {
            AffineKind::Dimension(index) => Some((index, size?)),
            _ => None,
        })
    }

    /// The range of a loop, if it is static.
    pub fn extent(&self, index: usize) -> Option<usize> {
        self.ranges().find_map(|(it, size)| (it == index).then_some(size))
    }

    pub fn reduces(&self, index: usize) -> bool {
        match self.op.attribute("iterator_types").and_then(Attribute::as_array) {
            Some(iterators) => iterators[index].to_string().contains("reduction"),
            None => !self.maps[self.inputs.len()..].iter().any(|map| map.uses(index)),
        }
    }

    pub fn is_reduction(&self) -> bool {
        self.loops().any(|index| self.reduces(index))
    }

    pub fn yields(&self) -> Vec<Value<'m>> {
        self.body.operations().last().map(|terminator| terminator.operands()).unwrap_or_default()
    }
}
