//! The context, which makes and owns attributes and types.

use crate::support::{handle, string_ref};
use crate::types::DYNAMIC;
use crate::{Attribute, Dtype, Location, Type, sys};

handle!(
    /// An MLIR context.
    Context,
    sys::MlirContext
);

impl<'m> Context<'m> {
    /// # Safety
    /// `raw` must be a context that outlives `'m`.
    pub unsafe fn from_raw(raw: sys::MlirContext) -> Self {
        Self::wrap(raw)
    }

    /// Loads a registered dialect, so that its operations can be built.
    pub fn load_dialect(self, name: &str) {
        // SAFETY: the context is live and the name is only read.
        let dialect = unsafe { sys::mlirContextGetOrLoadDialect(self.raw, string_ref(name)) };
        assert!(!dialect.ptr.is_null(), "IREE has no dialect '{name}'");
    }

    pub fn unknown_location(self) -> Location<'m> {
        // SAFETY: the context is live.
        Location::wrap(unsafe { sys::mlirLocationUnknownGet(self.raw) })
    }

    /// Reports a syntax error to the context's diagnostic handlers.
    pub fn parse_attribute(self, text: &str) -> Option<Attribute<'m>> {
        let terminated = format!("{text}\0");
        // SAFETY: the context is live, and the lexer finds its NUL just past the text.
        Attribute::non_null(unsafe {
            sys::mlirAttributeParseGet(self.raw, string_ref(&terminated[..text.len()]))
        })
    }

    pub fn parse_type(self, text: &str) -> Option<Type<'m>> {
        self.parse_attribute(text)?.as_type()
    }

    pub fn index_type(self) -> Type<'m> {
        // SAFETY: the context is live.
        Type::wrap(unsafe { sys::mlirIndexTypeGet(self.raw) })
    }

    pub fn integer_type(self, bits: u32) -> Type<'m> {
        // SAFETY: the context is live.
        Type::wrap(unsafe { sys::mlirIntegerTypeGet(self.raw, bits) })
    }

    pub fn f32_type(self) -> Type<'m> {
        // SAFETY: the context is live.
        Type::wrap(unsafe { sys::mlirF32TypeGet(self.raw) })
    }

    pub fn f64_type(self) -> Type<'m> {
        // SAFETY: the context is live.
        Type::wrap(unsafe { sys::mlirF64TypeGet(self.raw) })
    }

    pub fn function_type(self, inputs: &[Type<'m>], results: &[Type<'m>]) -> Type<'m> {
        let [inputs, results] =
            [inputs, results].map(|types| types.iter().map(|ty| ty.raw).collect::<Vec<_>>());
        let (input_count, result_count) = (inputs.len() as isize, results.len() as isize);
        // SAFETY: each count matches its buffer.
        Type::wrap(unsafe {
            sys::mlirFunctionTypeGet(self.raw, input_count, inputs.as_ptr(), result_count, results.as_ptr())
        })
    }

    pub fn unit(self) -> Attribute<'m> {
        // SAFETY: the context is live.
        Attribute::wrap(unsafe { sys::mlirUnitAttrGet(self.raw) })
    }

    pub fn bool(self, value: bool) -> Attribute<'m> {
        // SAFETY: the context is live.
        Attribute::wrap(unsafe { sys::mlirBoolAttrGet(self.raw, value.into()) })
    }

    pub fn i32(self, value: i32) -> Attribute<'m> {
        self.integer(value.into(), self.integer_type(32))
    }

    pub fn i64(self, value: i64) -> Attribute<'m> {
        self.integer(value, self.integer_type(64))
    }

    pub fn index(self, value: i64) -> Attribute<'m> {
        self.integer(value, self.index_type())
    }

    /// The low bits of `value`, as an integer or an `index`.
    pub fn integer(self, value: i64, ty: Type<'m>) -> Attribute<'m> {
        assert!(ty.scalar().is_some_and(|scalar| !scalar.is_float()), "{ty} is no integer type");
        // SAFETY: the type is an integer type or `index`.
        Attribute::wrap(unsafe { sys::mlirIntegerAttrGet(ty.raw, value) })
    }

    pub fn f64(self, value: f64) -> Attribute<'m> {
        self.float(value, self.f64_type())
    }

    /// `value`, rounded to a float type.
    pub fn float(self, value: f64, ty: Type<'m>) -> Attribute<'m> {
        assert!(ty.scalar().is_some_and(Dtype::is_float), "{ty} is no float type");
        // SAFETY: the context is live and the type is a float type.
        Attribute::wrap(unsafe { sys::mlirFloatAttrDoubleGet(self.raw, ty.raw, value) })
    }

    pub fn string(self, text: &str) -> Attribute<'m> {
        // SAFETY: the context is live and copies the text.
        Attribute::wrap(unsafe { sys::mlirStringAttrGet(self.raw, string_ref(text)) })
    }

    /// `@root`, or `@root::@leaf`.
    pub fn symbol(self, root: &str, leaf: Option<&str>) -> Attribute<'m> {
        let nested: Vec<_> = leaf.iter().map(|leaf| self.symbol(leaf, None).raw).collect();
        // SAFETY: the context is live, and the nested references are flat symbols.
        Attribute::wrap(unsafe {
            sys::mlirSymbolRefAttrGet(self.raw, string_ref(root), nested.len() as isize, nested.as_ptr())
        })
    }

    pub fn array(self, elements: impl IntoIterator<Item = Attribute<'m>>) -> Attribute<'m> {
        let elements: Vec<_> = elements.into_iter().map(|element| element.raw).collect();
        // SAFETY: the count matches the buffer.
        Attribute::wrap(unsafe {
            sys::mlirArrayAttrGet(self.raw, elements.len() as isize, elements.as_ptr())
        })
    }

    pub fn dictionary(self, entries: &[(&str, Attribute<'m>)]) -> Attribute<'m> {
        let entries: Vec<_> = entries.iter().map(|&(name, value)| self.named(name, value)).collect();
        // SAFETY: the count matches the buffer.
        Attribute::wrap(unsafe {
            sys::mlirDictionaryAttrGet(self.raw, entries.len() as isize, entries.as_ptr())
        })
    }

    /// A dictionary that may be absent, with the entry `name` set to `value`.
    pub fn dictionary_with(
        self,
        dictionary: Option<Attribute<'m>>,
        name: &str,
        value: Attribute<'m>,
    ) -> Attribute<'m> {
        let existing = dictionary.and_then(Attribute::as_dictionary).unwrap_or_default();
        let others = existing.iter().map(|(other, value)| (other.as_str(), *value)).filter(|it| it.0 != name);
        self.dictionary(&others.chain([(name, value)]).collect::<Vec<_>>())
    }

    pub fn i32_array(self, values: &[i32]) -> Attribute<'m> {
        // SAFETY: the count matches the buffer.
        Attribute::wrap(unsafe {
            sys::mlirDenseI32ArrayGet(self.raw, values.len() as isize, values.as_ptr())
        })
    }

    pub fn i64_array(self, values: &[i64]) -> Attribute<'m> {
        // SAFETY: the count matches the buffer.
        Attribute::wrap(unsafe {
            sys::mlirDenseI64ArrayGet(self.raw, values.len() as isize, values.as_ptr())
        })
    }

    /// The static offsets, sizes or strides of an operation, with `None` for each that is an operand.
    pub fn static_entries(self, entries: impl IntoIterator<Item = Option<i64>>) -> Attribute<'m> {
        self.i64_array(&entries.into_iter().map(|entry| entry.unwrap_or(DYNAMIC)).collect::<Vec<_>>())
    }

    /// A dense `tensor<Nxi8>`.
    pub fn bytes(self, bytes: &[u8]) -> Attribute<'m> {
        self.integer_type(8).tensor_of(&[bytes.len()]).filled_with(bytes).expect("the size is the type's")
    }

    fn named(self, name: &str, value: Attribute<'m>) -> sys::MlirNamedAttribute {
        // SAFETY: the context is live and copies the name.
        let name = unsafe { sys::mlirIdentifierGet(self.raw, string_ref(name)) };
        sys::MlirNamedAttribute { name, attribute: value.raw }
    }
}
