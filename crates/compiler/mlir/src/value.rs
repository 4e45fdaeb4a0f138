//! SSA values and their uses.

use crate::support::handle;
use crate::{Operation, Type, sys};

handle!(
    /// The result of an operation, or the argument of a block.
    Value,
    sys::MlirValue
);

impl<'m> Value<'m> {
    pub fn ty(self) -> Type<'m> {
        // SAFETY: the value is live.
        Type::wrap(unsafe { sys::mlirValueGetType(self.raw) })
    }

    pub fn set_type(self, ty: Type<'m>) {
        // SAFETY: the value and the type are live.
        unsafe { sys::mlirValueSetType(self.raw, ty.raw) }
    }

    /// The operation that makes the value, unless it is a block argument.
    pub fn producer(self) -> Option<Operation<'m>> {
        // SAFETY: the getter follows the test for its kind.
        unsafe {
            sys::mlirValueIsAOpResult(self.raw).then(|| Operation::wrap(sys::mlirOpResultGetOwner(self.raw)))
        }
    }

    /// The producer, if it has the given name.
    pub fn produced_by(self, name: &str) -> Option<Operation<'m>> {
        self.producer().filter(|op| op.name() == name)
    }

    /// The operation behind each use; one that uses the value twice comes twice.
    pub fn users(self) -> Vec<Operation<'m>> {
        let mut users = Vec::new();
        // SAFETY: the list of uses does not change while it is read.
        unsafe {
            let mut usage = sys::mlirValueGetFirstUse(self.raw);
            while !sys::mlirOpOperandIsNull(usage) {
                users.push(Operation::wrap(sys::mlirOpOperandGetOwner(usage)));
                usage = sys::mlirOpOperandGetNextUse(usage);
            }
        }
        users
    }

    pub fn replace_uses_with(self, other: Self) {
        if self != other {
            // SAFETY: both values are live and distinct.
            unsafe { sys::mlirValueReplaceAllUsesOfWith(self.raw, other.raw) }
        }
    }
}
