//! Operations and blocks.

use std::iter::successors;

use crate::support::{bytes_of, collect, handle, string_ref};
use crate::{AffineMap, Attribute, Context, Location, Type, Value, sys};

handle!(
    /// An operation.
    Operation,
    sys::MlirOperation
);

handle!(
    /// A list of operations, with arguments.
    Block,
    sys::MlirBlock
);

impl<'m> Operation<'m> {
    /// The full name, such as `linalg.generic`; empty if it is not UTF-8.
    pub fn name(self) -> &'m str {
        // SAFETY: the context owns the name.
        let name = unsafe { bytes_of(sys::mlirIdentifierStr(sys::mlirOperationGetName(self.raw))) };
        std::str::from_utf8(name).unwrap_or_default()
    }

    pub fn context(self) -> Context<'m> {
        // SAFETY: the operation is live.
        Context::wrap(unsafe { sys::mlirOperationGetContext(self.raw) })
    }

    pub fn location(self) -> Location<'m> {
        // SAFETY: the operation is live.
        Location::wrap(unsafe { sys::mlirOperationGetLocation(self.raw) })
    }

    pub fn set_location(self, location: Location<'m>) {
        // SAFETY: both are live.
        unsafe { sys::mlirOperationSetLocation(self.raw, location.raw) }
    }

    pub fn parent(self) -> Option<Self> {
        // SAFETY: the operation is live.
        Self::non_null(unsafe { sys::mlirOperationGetParentOperation(self.raw) })
    }

    /// The operations around this one, from the inside out.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        successors(self.parent(), |op| op.parent())
    }

    pub fn block(self) -> Option<Block<'m>> {
        // SAFETY: the operation is live.
        Block::non_null(unsafe { sys::mlirOperationGetBlock(self.raw) })
    }

    pub fn operands(self) -> Vec<Value<'m>> {
        // SAFETY: each position is below the count.
        unsafe {
            let count = sys::mlirOperationGetNumOperands(self.raw);
            (0..count).map(|i| Value::wrap(sys::mlirOperationGetOperand(self.raw, i))).collect()
        }
    }

    /// Makes each use of `old` by this operation a use of `new`.
    pub fn replace_operand(self, old: Value<'m>, new: Value<'m>) {
        for (position, _) in self.operands().into_iter().enumerate().filter(|&(_, operand)| operand == old) {
            self.set_operand(position, new);
        }
    }

    pub fn set_operands(self, values: &[Value<'m>]) {
        let raw: Vec<_> = values.iter().map(|value| value.raw).collect();
        // SAFETY: the operation and the values are live, and the count matches the buffer.
        unsafe { sys::mlirOperationSetOperands(self.raw, raw.len() as isize, raw.as_ptr()) }
    }

    pub fn set_operand(self, position: usize, value: Value<'m>) {
        assert!(position < self.operands().len(), "'{}' has no operand {position}", self.name());
        // SAFETY: the operation and the value are live, and the position is below the count.
        unsafe { sys::mlirOperationSetOperand(self.raw, position as isize, value.raw) }
    }

    /// One group of operands of an operation that has `operandSegmentSizes`.
    pub fn operand_group(self, group: usize) -> Vec<Value<'m>> {
        let sizes = self.attribute("operandSegmentSizes").and_then(Attribute::as_integers);
        let sizes = sizes.expect("the operation has groups of operands");
        let start = sizes[..group].iter().sum::<i64>() as usize;
        self.operands()[start..][..sizes[group] as usize].to_vec()
    }

    pub fn results(self) -> Vec<Value<'m>> {
        // SAFETY: each position is below the count.
        unsafe {
            let count = sys::mlirOperationGetNumResults(self.raw);
            (0..count).map(|i| Value::wrap(sys::mlirOperationGetResult(self.raw, i))).collect()
        }
    }

    /// The first result, which must exist.
    pub fn result(self) -> Value<'m> {
        self.results()[0]
    }

    pub fn is_unused(self) -> bool {
        self.results().iter().all(|result| result.users().is_empty())
    }

    /// An inherent or a discardable attribute.
    pub fn attribute(self, name: &str) -> Option<Attribute<'m>> {
        // SAFETY: the operation is live and the name is only read.
        Attribute::non_null(unsafe { sys::mlirOperationGetAttributeByName(self.raw, string_ref(name)) })
    }

    pub fn set_attribute(self, name: &str, value: Attribute<'m>) {
        // SAFETY: the operation and the attribute are live, and the name is copied.
        unsafe { sys::mlirOperationSetAttributeByName(self.raw, string_ref(name), value.raw) }
    }

    /// Removes a discardable attribute, if it is there.
    pub fn remove_attribute(self, name: &str) {
        // SAFETY: the operation is live and the name is only read.
        unsafe { sys::mlirOperationRemoveDiscardableAttributeByName(self.raw, string_ref(name)) };
    }

    pub fn symbol_name(self) -> Option<String> {
        self.attribute("sym_name")?.as_string()
    }

    /// Whether a symbol is visible outside its module, as it is by default.
    pub fn is_public(self) -> bool {
        self.attribute("sym_visibility").and_then(Attribute::as_string).is_none_or(|it| it == "public")
    }

    /// The indexing map of each operand, if this is a structured `linalg` operation.
    pub fn indexing_maps(self) -> Option<Vec<AffineMap<'m>>> {
        // SAFETY: IREE tests for the interface, and gives null without it.
        let maps = Attribute::non_null(unsafe { sys::mlirLinalgGetIndexingMapsAttribute(self.raw) })?;
        maps.as_array()?.into_iter().map(Attribute::as_affine_map).collect()
    }

    /// The blocks of all regions.
    pub fn blocks(self) -> Vec<Block<'m>> {
        // SAFETY: each position is below the count, and the lists do not change while they are read.
        unsafe {
            (0..sys::mlirOperationGetNumRegions(self.raw))
                .map(|i| {
                    Block::non_null(sys::mlirRegionGetFirstBlock(sys::mlirOperationGetRegion(self.raw, i)))
                })
                .flat_map(|first| {
                    successors(first, |it| Block::non_null(sys::mlirBlockGetNextInRegion(it.raw)))
                })
                .collect()
        }
    }

    /// The blocks that a terminator may go to.
    pub fn successors(self) -> Vec<Block<'m>> {
        // SAFETY: each position is below the count.
        unsafe {
            let count = sys::mlirOperationGetNumSuccessors(self.raw);
            (0..count).map(|i| Block::wrap(sys::mlirOperationGetSuccessor(self.raw, i))).collect()
        }
    }

    /// The first block, if there is one.
    pub fn body(self) -> Option<Block<'m>> {
        self.blocks().first().copied()
    }

    /// The operations directly inside.
    pub fn children(self) -> Vec<Self> {
        self.blocks().into_iter().flat_map(Block::operations).collect()
    }

    /// The first child with the given operation name.
    pub fn child(self, name: &str) -> Option<Self> {
        self.children().into_iter().find(|child| child.name() == name)
    }

    /// This operation and all inside it, in the order in which they print.
    pub fn walk(self) -> Vec<Self> {
        let (mut found, mut pending) = (Vec::new(), vec![self]);
        while let Some(op) = pending.pop() {
            found.push(op);
            pending.extend(op.children().into_iter().rev());
        }
        found
    }

    /// Puts a deep copy just before `anchor`.
    pub fn clone_before(self, anchor: Self) -> Self {
        let block = anchor.block().expect("the anchor is in a block");
        // SAFETY: the copy is detached, and the block takes ownership.
        unsafe {
            let copy = sys::mlirOperationClone(self.raw);
            sys::mlirBlockInsertOwnedOperationBefore(block.raw, anchor.raw, copy);
            Self::wrap(copy)
        }
    }

    pub fn move_before(self, other: Self) {
        self.assert_can_sit_beside(other);
        // SAFETY: both are in blocks, and `other` is not inside this operation.
        unsafe { sys::mlirOperationMoveBefore(self.raw, other.raw) }
    }

    pub fn move_after(self, other: Self) {
        self.assert_can_sit_beside(other);
        // SAFETY: both are in blocks, and `other` is not inside this operation.
        unsafe { sys::mlirOperationMoveAfter(self.raw, other.raw) }
    }

    fn assert_can_sit_beside(self, other: Self) {
        assert!(self.block().is_some() && other.block().is_some(), "a detached operation cannot be moved");
        assert!(other != self && other.ancestors().all(|op| op != self), "an operation cannot hold itself");
    }

    /// Makes every reference to the symbol `old` inside this operation refer to `new`.
    pub fn replace_symbol_uses(self, old: &str, new: &str) -> bool {
        // SAFETY: the operation is live and the names are copied.
        unsafe {
            sys::mlirSymbolTableReplaceAllSymbolUses(string_ref(old), string_ref(new), self.raw).value != 0
        }
    }

    /// The operation as MLIR bytecode, with its locations and resources.
    pub fn to_bytecode(self) -> Vec<u8> {
        // SAFETY: the operation is live, and the callback matches its data.
        collect(|callback, data| unsafe { sys::mlirOperationWriteBytecode(self.raw, callback, data) })
    }
}

impl<'m> Block<'m> {
    pub fn add_argument(self, ty: Type<'m>, location: Location<'m>) -> Value<'m> {
        // SAFETY: all three are live, and the block's other arguments stay where they are.
        Value::wrap(unsafe { sys::mlirBlockAddArgument(self.raw, ty.raw, location.raw) })
    }

    pub fn arguments(self) -> Vec<Value<'m>> {
        // SAFETY: each position is below the count.
        unsafe {
            let count = sys::mlirBlockGetNumArguments(self.raw);
            (0..count).map(|i| Value::wrap(sys::mlirBlockGetArgument(self.raw, i))).collect()
        }
    }

    pub fn operations(self) -> Vec<Operation<'m>> {
        // SAFETY: the list does not change while it is read.
        unsafe {
            let first = Operation::non_null(sys::mlirBlockGetFirstOperation(self.raw));
            successors(first, |op| Operation::non_null(sys::mlirOperationGetNextInBlock(op.raw))).collect()
        }
    }
}
