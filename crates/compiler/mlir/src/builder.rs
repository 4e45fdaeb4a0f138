//! Building operations.

use crate::support::string_ref;
use crate::{Attribute, Block, Context, Location, Operation, Type, Value, sys};

/// Collects the parts of an operation.
pub struct OperationBuilder<'m> {
    name: &'static str,
    location: Location<'m>,
    operands: Vec<sys::MlirValue>,
    results: Vec<sys::MlirType>,
    attributes: Vec<(&'static str, Attribute<'m>)>,
    /// The arguments of each region's one block.
    regions: Vec<Vec<sys::MlirType>>,
}

impl<'m> OperationBuilder<'m> {
    pub fn new(name: &'static str, location: Location<'m>) -> Self {
        Self {
            name,
            location,
            operands: Vec::new(),
            results: Vec::new(),
            attributes: Vec::new(),
            regions: Vec::new(),
        }
    }

    pub fn operands(mut self, operands: &[Value<'m>]) -> Self {
        self.operands.extend(operands.iter().map(|operand| operand.raw));
        self
    }

    pub fn results(mut self, types: &[Type<'m>]) -> Self {
        self.results.extend(types.iter().map(|ty| ty.raw));
        self
    }

    pub fn attribute(mut self, name: &'static str, value: Attribute<'m>) -> Self {
        self.attributes.push((name, value));
        self
    }

    pub fn optional_attribute(self, name: &'static str, value: Option<Attribute<'m>>) -> Self {
        value.into_iter().fold(self, |builder, value| builder.attribute(name, value))
    }

    /// Adds groups of operands, and their sizes as `operandSegmentSizes`.
    pub fn operand_groups(self, groups: &[&[Value<'m>]]) -> Self {
        let sizes: Vec<_> = groups.iter().map(|group| group.len() as i32).collect();
        let sizes = self.context().i32_array(&sizes);
        self.operands(&groups.concat()).attribute("operandSegmentSizes", sizes)
    }

    /// Adds a region of one empty block with these arguments.
    pub fn region(mut self, arguments: &[Type<'m>]) -> Self {
        self.regions.push(arguments.iter().map(|ty| ty.raw).collect());
        self
    }

    /// Makes the operation and puts it just before `anchor`.
    pub fn insert_before(self, anchor: Operation<'m>) -> Operation<'m> {
        let block = anchor.block().expect("the anchor is in a block");
        let op = self.create();
        // SAFETY: the operation is detached, and the block takes ownership.
        unsafe { sys::mlirBlockInsertOwnedOperationBefore(block.raw, anchor.raw, op.raw) };
        op
    }

    /// Makes the operation and puts it at the end of `block`.
    pub fn append_to(self, block: Block<'m>) -> Operation<'m> {
        let op = self.create();
        // SAFETY: the operation is detached, and the block takes ownership.
        unsafe { sys::mlirBlockAppendOwnedOperation(block.raw, op.raw) };
        op
    }

    fn context(&self) -> Context<'m> {
        // SAFETY: the location is live.
        Context::wrap(unsafe { sys::mlirLocationGetContext(self.location.raw) })
    }

    fn create(self) -> Operation<'m> {
        self.context().load_dialect(self.name.split('.').next().unwrap_or_default());
        // SAFETY: each count matches its buffer, which the state copies. The operation takes the regions.
        let op = Operation::wrap(unsafe {
            let mut state = sys::mlirOperationStateGet(string_ref(self.name), self.location.raw);
            sys::mlirOperationStateAddOperands(
                &mut state,
                self.operands.len() as isize,
                self.operands.as_ptr(),
            );
            sys::mlirOperationStateAddResults(&mut state, self.results.len() as isize, self.results.as_ptr());
            for arguments in &self.regions {
                let locations = vec![self.location.raw; arguments.len()];
                let block =
                    sys::mlirBlockCreate(arguments.len() as isize, arguments.as_ptr(), locations.as_ptr());
                let region = sys::mlirRegionCreate();
                sys::mlirRegionAppendOwnedBlock(region, block);
                sys::mlirOperationStateAddOwnedRegions(&mut state, 1, &region);
            }
            sys::mlirOperationCreate(&mut state)
        });
        for (name, value) in self.attributes {
            op.set_attribute(name, value);
        }
        op
    }
}
