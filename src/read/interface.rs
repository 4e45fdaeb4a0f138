//! What a function tells its caller about its inputs and results.

use coralnpu_firmware::{Port, Quantisation};
use coralnpu_mlir::{Attribute, Dtype, Operation, Type};
use serde::Deserialize;

use super::byte_size;
use crate::passes::keep_unsigned_results::{ARGUMENT_SIGNS, REFLECTION, RESULT_SIGNS};

/// The reflection attribute `coralnpu.interface`, which only our importers write.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub aliases: Vec<String>,
    inputs: Vec<Recorded>,
    outputs: Vec<Recorded>,
}

#[derive(Deserialize)]
struct Recorded {
    name: String,
    shape: Vec<Option<usize>>,
    dtype: String,
    scale: Option<f64>,
    zero_point: Option<i64>,
}

/// All that is recorded of a function's arguments, or of its results.
pub struct Side<'m> {
    stem: &'static str,
    recorded: Vec<Recorded>,
    /// The names and types of IREE's declaration, which a function that came through Torch lacks.
    declared: Vec<(String, Option<Type<'m>>)>,
    signs: String,
}

impl Interface {
    pub fn of(function: Operation<'_>) -> Self {
        serde_json::from_str(&reflected(function, "coralnpu.interface")).unwrap_or_default()
    }
}

impl<'m> Side<'m> {
    pub fn both(function: Operation<'m>) -> [Self; 2] {
        let (interface, declaration) = (Interface::of(function), reflected(function, "iree.abi.declaration"));
        let (arguments, results) = declaration.split_once(") -> (").unwrap_or_default();
        let declare = |value: &str| {
            let (name, rest) = value.split_once(": ")?;
            let ty = rest
                .split_inclusive('>')
                .next()
                .filter(|it| it.starts_with("tensor<") && !it.contains("complex"));
            Some((name.to_owned(), ty.and_then(|ty| function.context().parse_type(ty))))
        };
        let sides = [
            ("input", interface.inputs, arguments, ARGUMENT_SIGNS),
            ("output", interface.outputs, results, RESULT_SIGNS),
        ];
        sides.map(|(stem, recorded, text, signs)| Self {
            stem,
            recorded,
            declared: text.split('%').skip(1).filter_map(declare).collect(),
            signs: reflected(function, signs),
        })
    }

    pub fn name(&self, index: usize) -> String {
        let recorded = self.recorded.get(index).map(|it| &it.name);
        let name = recorded.or(self.declared.get(index).map(|(name, _)| name));
        name.cloned().unwrap_or_else(|| format!("{}{index}", self.stem))
    }

    /// The value at `index`, not yet placed, if its size is known. `ty` is its type, where the function shows that.
    pub fn port(&self, index: usize, ty: Option<Type<'m>>) -> Option<Port> {
        let recorded = self.recorded.get(index);
        let is_unsigned = self.signs.as_bytes().get(index) == Some(&b'u');
        let of_type =
            |ty: Type| Some((ty.shape()?, dtype(ty.element().scalar()?, is_unsigned), byte_size(ty)?));
        let typed = ty.or_else(|| self.declared.get(index)?.1).and_then(of_type);
        // IREE may have narrowed the type that the importer recorded.
        let is_true = |it: &(_, _, u32)| typed.as_ref().is_none_or(|typed| typed.2 == it.2);
        let (shape, dtype, bytes) = recorded.and_then(Recorded::layout).filter(is_true).or(typed)?;
        let quantisation = recorded.and_then(|it| {
            let scale = it.scale.filter(|&scale| (scale as f32).is_finite())?;
            Some(Quantisation { scale, zero_point: it.zero_point? })
        });
        Some(Port { name: self.name(index), shape, dtype, quantisation, arena_offset: 0, bytes })
    }
}

impl Recorded {
    fn layout(&self) -> Option<(Vec<usize>, String, u32)> {
        let shape: Vec<_> = self.shape.iter().copied().collect::<Option<_>>()?;
        let bits = self.dtype.trim_start_matches(char::is_alphabetic).parse::<u32>().unwrap_or(8);
        let bytes =
            shape.iter().try_fold(bits.div_ceil(8), |bytes, &it| bytes.checked_mul(it.try_into().ok()?))?;
        Some((shape, self.dtype.clone(), bytes))
    }
}

fn reflected(function: Operation<'_>, key: &str) -> String {
    function
        .attribute(REFLECTION)
        .and_then(|it| it.get(key))
        .and_then(Attribute::as_string)
        .unwrap_or_default()
}

fn dtype(scalar: Dtype, is_unsigned: bool) -> String {
    let kind = match scalar {
        Dtype::I1 | Dtype::Unsigned(1) => return "bool".into(),
        Dtype::Bf16 => "bfloat",
        _ if scalar.is_float() => "float",
        _ if is_unsigned || matches!(scalar, Dtype::Unsigned(_)) => "uint",
        _ => "int",
    };
    format!("{kind}{}", scalar.stored().bits())
}
