//! Reading attributes. [`Context`](crate::Context) makes them.

use std::fmt;

use crate::hidden::Hidden;
use crate::support::{bytes_of, handle, print, string_of, string_ref};
use crate::{AffineMap, Type, sys};

handle!(
    /// An MLIR attribute. Each accessor gives `None` for an attribute of another kind.
    Attribute,
    sys::MlirAttribute
);

/// The contents of a constant tensor, little-endian and row-major.
#[derive(Clone, Copy, Debug)]
pub enum Elements<'m> {
    /// The one element that fills the tensor.
    Splat(&'m [u8]),
    Dense(&'m [u8]),
}

impl<'m> Attribute<'m> {
    pub fn into_raw(self) -> sys::MlirAttribute {
        self.raw
    }

    /// # Safety
    /// `raw` must be null, or belong to a context that outlives `'m`.
    pub unsafe fn from_raw(raw: sys::MlirAttribute) -> Option<Self> {
        Self::non_null(raw)
    }

    /// An integer of at most 64 bits, sign-extended; `true` is -1.
    pub fn as_integer(self) -> Option<i64> {
        // SAFETY: the getters follow the test for their kind, and the value fits.
        unsafe {
            let fits = sys::mlirAttributeIsAInteger(self.raw)
                && Type::wrap(sys::mlirAttributeGetType(self.raw)).scalar()?.bits() <= 64;
            fits.then(|| sys::mlirIntegerAttrGetValueInt(self.raw))
        }
    }

    pub fn as_bool(self) -> Option<bool> {
        // SAFETY: the getter follows the test for its kind.
        unsafe { sys::mlirAttributeIsABool(self.raw).then(|| sys::mlirBoolAttrGetValue(self.raw)) }
    }

    pub fn as_float(self) -> Option<f64> {
        // SAFETY: the getter follows the test for its kind.
        unsafe { sys::mlirAttributeIsAFloat(self.raw).then(|| sys::mlirFloatAttrGetValueDouble(self.raw)) }
    }

    /// The bits of an integer or float whose width is 1, 8, 16, 32 or 64, zero-extended.
    pub fn scalar_bits(self) -> Option<u64> {
        self.splat(&[1])?.splat_bits()
    }

    /// A constant tensor that is filled with this integer or float.
    pub fn splat(self, shape: &[usize]) -> Option<Self> {
        // SAFETY: integer and float attributes have a type, and a splat takes an attribute of its element type.
        unsafe {
            (sys::mlirAttributeIsAInteger(self.raw) || sys::mlirAttributeIsAFloat(self.raw)).then(|| {
                let ty = Type::wrap(sys::mlirAttributeGetType(self.raw)).tensor_of(shape);
                Self::wrap(sys::mlirDenseElementsAttrSplatGet(ty.raw, self.raw))
            })
        }
    }

    /// The bits of the element that fills a constant tensor, zero-extended.
    pub fn splat_bits(self) -> Option<u64> {
        let Elements::Splat(element) = self.as_elements()? else { return None };
        let bits = element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Some(bits & (u64::MAX >> (64 - self.elements_type()?.element().scalar()?.stored().bits())))
    }

    pub fn as_string(self) -> Option<String> {
        // SAFETY: the getter follows the test for its kind.
        unsafe {
            sys::mlirAttributeIsAString(self.raw).then(|| string_of(sys::mlirStringAttrGetValue(self.raw)))
        }
    }

    pub fn as_type(self) -> Option<Type<'m>> {
        // SAFETY: the getter follows the test for its kind.
        unsafe {
            sys::mlirAttributeIsAType(self.raw).then(|| Type::wrap(sys::mlirTypeAttrGetValue(self.raw)))
        }
    }

    /// The names in a symbol reference, outermost first.
    pub fn as_symbol(self) -> Option<Vec<String>> {
        // SAFETY: the getters follow the test for their kind, and each position is below the count.
        unsafe {
            sys::mlirAttributeIsASymbolRef(self.raw).then(|| {
                let nested = (0..sys::mlirSymbolRefAttrGetNumNestedReferences(self.raw))
                    .map(|i| sys::mlirSymbolRefAttrGetNestedReference(self.raw, i));
                let references = std::iter::once(self.raw).chain(nested);
                references.map(|it| string_of(sys::mlirSymbolRefAttrGetRootReference(it))).collect()
            })
        }
    }

    /// The name in a symbol reference with no nesting.
    pub fn as_flat_symbol(self) -> Option<String> {
        let [name] = self.as_symbol()?.try_into().ok()?;
        Some(name)
    }

    pub fn as_array(self) -> Option<Vec<Self>> {
        // SAFETY: the getters follow the test for their kind, and each position is below the count.
        unsafe {
            sys::mlirAttributeIsAArray(self.raw).then(|| {
                let count = sys::mlirArrayAttrGetNumElements(self.raw);
                (0..count).map(|i| Self::wrap(sys::mlirArrayAttrGetElement(self.raw, i))).collect()
            })
        }
    }

    /// The values of an `array<i32: ...>` or an `array<i64: ...>`.
    pub fn as_integers(self) -> Option<Vec<i64>> {
        // SAFETY: the getters follow the test for their kind, and each position is below the count.
        unsafe {
            let positions = || 0..sys::mlirDenseArrayGetNumElements(self.raw);
            if sys::mlirAttributeIsADenseI32Array(self.raw) {
                return Some(
                    positions().map(|i| sys::mlirDenseI32ArrayGetElement(self.raw, i).into()).collect(),
                );
            }
            sys::mlirAttributeIsADenseI64Array(self.raw)
                .then(|| positions().map(|i| sys::mlirDenseI64ArrayGetElement(self.raw, i)).collect())
        }
    }

    /// An entry of a dictionary.
    pub fn get(self, name: &str) -> Option<Self> {
        // SAFETY: the getter follows the test for its kind.
        unsafe {
            sys::mlirAttributeIsADictionary(self.raw)
                .then(|| sys::mlirDictionaryAttrGetElementByName(self.raw, string_ref(name)))
                .and_then(Self::non_null)
        }
    }

    pub fn as_dictionary(self) -> Option<Vec<(String, Self)>> {
        // SAFETY: the getters follow the test for their kind, and each position is below the count.
        unsafe {
            sys::mlirAttributeIsADictionary(self.raw).then(|| {
                (0..sys::mlirDictionaryAttrGetNumElements(self.raw))
                    .map(|i| sys::mlirDictionaryAttrGetElement(self.raw, i))
                    .map(|entry| (string_of(sys::mlirIdentifierStr(entry.name)), Self::wrap(entry.attribute)))
                    .collect()
            })
        }
    }

    pub fn as_affine_map(self) -> Option<AffineMap<'m>> {
        // SAFETY: the getter follows the test for its kind.
        unsafe {
            sys::mlirAttributeIsAAffineMap(self.raw)
                .then(|| AffineMap::wrap(sys::mlirAffineMapAttrGetValue(self.raw)))
        }
    }

    /// The type of a `dense` or `dense_resource` attribute.
    pub fn elements_type(self) -> Option<Type<'m>> {
        // SAFETY: both kinds have a type.
        unsafe {
            (sys::mlirAttributeIsADenseElements(self.raw)
                || sys::mlirAttributeIsADenseResourceElements(self.raw))
            .then(|| Type::wrap(sys::mlirAttributeGetType(self.raw)))
        }
    }

    /// The contents of a `dense` or `dense_resource` tensor, without a copy.
    ///
    /// Gives `None` for an elided resource, and for elements whose stored width is not a whole 1, 2, 4, 6 or 8 bytes
    /// (`index` is stored in 8, an `i1` in one).
    pub fn as_elements(self) -> Option<Elements<'m>> {
        let ty = self.elements_type().filter(|ty| ty.is_tensor())?;
        let width = ty.element().scalar().filter(|it| [1, 8, 16, 32, 48, 64].contains(&it.bits()))?.bytes();
        let length = ty.shape()?.iter().try_fold(width, |bytes, &size| bytes.checked_mul(size))?;
        // SAFETY: the context owns the data. A dense attribute stores one element if it is a splat and all of them
        // otherwise. `getData` takes the attribute by reference and returns a pointer and a length.
        unsafe {
            if sys::mlirAttributeIsADenseResourceElements(self.raw) {
                type GetData = unsafe extern "C" fn(*const sys::MlirAttribute) -> sys::MlirStringRef;
                let data = bytes_of(Hidden::ResourceData.function::<GetData>()(&self.raw));
                return (data.len() == length).then_some(Elements::Dense(data));
            }
            let data = sys::mlirDenseElementsAttrGetRawData(self.raw).cast();
            Some(if sys::mlirDenseElementsAttrIsSplat(self.raw) {
                Elements::Splat(bytes_of(sys::MlirStringRef { data, length: width }))
            } else {
                Elements::Dense(bytes_of(sys::MlirStringRef { data, length }))
            })
        }
    }
}

impl fmt::Display for Attribute<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: the attribute is live, and the callback matches its data.
        f.write_str(&print(|callback, data| unsafe { sys::mlirAttributePrint(self.raw, callback, data) }))
    }
}
