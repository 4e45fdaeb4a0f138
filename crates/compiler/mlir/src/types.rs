//! Types.

use std::fmt;

use coralnpu_dtype::Dtype;

use crate::support::{handle, print};
use crate::{Attribute, sys};

handle!(
    /// An MLIR type.
    Type,
    sys::MlirType
);

/// What stands for a dynamic entry in a list of static sizes.
pub(crate) const DYNAMIC: i64 = i64::MIN;

impl<'m> Type<'m> {
    /// `None` unless it is an integer, an index or a float. A signed integer is given as a signless one.
    pub fn scalar(self) -> Option<Dtype> {
        // SAFETY: the type is live, and each getter follows the test for its kind.
        unsafe {
            if sys::mlirTypeIsAIndex(self.raw) {
                Some(Dtype::Index)
            } else if sys::mlirTypeIsAInteger(self.raw) {
                let bits = sys::mlirIntegerTypeGetWidth(self.raw);
                Some(if sys::mlirIntegerTypeIsUnsigned(self.raw) {
                    Dtype::Unsigned(bits)
                } else {
                    Dtype::Integer(bits)
                })
            } else if sys::mlirTypeIsABF16(self.raw) {
                Some(Dtype::Bf16)
            } else if sys::mlirTypeIsAF16(self.raw) {
                Some(Dtype::F16)
            } else if sys::mlirTypeIsAF32(self.raw) {
                Some(Dtype::F32)
            } else {
                sys::mlirTypeIsAFloat(self.raw).then(|| Dtype::Float(sys::mlirFloatTypeGetWidth(self.raw)))
            }
        }
    }

    /// Whether this is a ranked tensor.
    pub fn is_tensor(self) -> bool {
        // SAFETY: the type is live.
        unsafe { sys::mlirTypeIsARankedTensor(self.raw) }
    }

    /// Whether this is a tensor whose layout in memory is left to a later phase.
    pub fn has_encoding(self) -> bool {
        // SAFETY: the getter follows the test for its kind.
        self.is_tensor() && !unsafe { sys::mlirRankedTensorTypeGetEncoding(self.raw) }.ptr.is_null()
    }

    /// The element type of a shaped type; any other type is its own.
    pub fn element(self) -> Self {
        // SAFETY: the getter follows the test for its kind.
        unsafe {
            if sys::mlirTypeIsAShaped(self.raw) {
                Self::wrap(sys::mlirShapedTypeGetElementType(self.raw))
            } else {
                self
            }
        }
    }

    /// The size of each dimension of a tensor, `None` where it is dynamic. Other types have no dimensions.
    pub fn dimensions(self) -> Vec<Option<usize>> {
        if !self.is_tensor() {
            return Vec::new();
        }
        // SAFETY: the type is ranked, and each dimension is below its rank.
        unsafe {
            let rank = sys::mlirShapedTypeGetRank(self.raw) as isize;
            (0..rank).map(|i| usize::try_from(sys::mlirShapedTypeGetDimSize(self.raw, i)).ok()).collect()
        }
    }

    /// How many of the dimensions are dynamic.
    pub fn dynamic_dimensions(self) -> usize {
        self.dimensions().iter().filter(|size| size.is_none()).count()
    }

    /// The dimensions, if all are static.
    pub fn shape(self) -> Option<Vec<usize>> {
        self.dimensions().into_iter().collect()
    }

    /// A tensor of this element type.
    pub fn tensor_of(self, shape: &[usize]) -> Self {
        self.tensor_with(shape.iter().copied().map(Some))
    }

    /// A tensor of this element type, dynamic where a size is `None`.
    pub fn tensor_with(self, dimensions: impl IntoIterator<Item = Option<usize>>) -> Self {
        let shape: Vec<_> =
            dimensions.into_iter().map(|size| size.map_or(DYNAMIC, |size| size as i64)).collect();
        let no_encoding = sys::MlirAttribute { ptr: std::ptr::null() };
        // SAFETY: the rank matches the buffer.
        Self::wrap(unsafe {
            sys::mlirRankedTensorTypeGet(shape.len() as isize, shape.as_ptr(), self.raw, no_encoding)
        })
    }

    /// The result types of a function type; other types have none.
    pub fn function_results(self) -> Vec<Self> {
        // SAFETY: the getters follow the test for their kind, and each position is below the count.
        unsafe {
            if !sys::mlirTypeIsAFunction(self.raw) {
                return Vec::new();
            }
            let count = sys::mlirFunctionTypeGetNumResults(self.raw);
            (0..count).map(|i| Self::wrap(sys::mlirFunctionTypeGetResult(self.raw, i))).collect()
        }
    }

    /// A dense constant of this tensor type, if `bytes` are exactly its elements, each of whole bytes.
    pub fn filled_with(self, bytes: &[u8]) -> Option<Attribute<'m>> {
        let scalar =
            self.element().scalar().filter(|&scalar| scalar != Dtype::Index && scalar.bits() % 8 == 0)?;
        let size = self.shape()?.into_iter().try_fold(scalar.bits() as usize / 8, usize::checked_mul)?;
        // SAFETY: the buffer has exactly the size of the tensor, and is copied.
        (self.is_tensor() && size == bytes.len())
            .then(|| unsafe {
                sys::mlirDenseElementsAttrRawBufferGet(self.raw, bytes.len(), bytes.as_ptr().cast())
            })
            .and_then(Attribute::non_null)
    }

    pub fn to_attribute(self) -> Attribute<'m> {
        // SAFETY: the type is live.
        Attribute::wrap(unsafe { sys::mlirTypeAttrGet(self.raw) })
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: the type is live, and the callback matches its data.
        f.write_str(&print(|callback, data| unsafe { sys::mlirTypePrint(self.raw, callback, data) }))
    }
}
