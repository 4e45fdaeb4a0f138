//! The text of a test, in the layout of Google's generated ones.

use std::fmt::Write;

use super::template::Main;
use crate::mlir::tokens::Tokens;
use crate::tensor::{Dtype, Tensor, bits};

const DEFAULT_TOLERANCES: [(&str, &str); 2] = [("atol", "1.0e-4"), ("rtol", "1.0e-6")];

/// A larger constant is written in hexadecimal.
const MAX_LISTED_ELEMENTS: usize = 64;

/// `main` with constant arguments and a check of each result. Gives none if it does not end in its one `return`.
pub fn test(name: &str, main: &Main<'_>, inputs: &[Tensor], expected: &[Tensor]) -> Option<String> {
    let (body, returned) =
        main.body[1..].split_once("\n    return ").filter(|it| it.1.lines().count() == 2)?;
    let name: String =
        name.chars().map(|c| if c == '"' || c == '\\' || c.is_control() { '_' } else { c }).collect();
    let mut text = format!("{}func.func @\"{name}\"() {{", main.around[0]);
    for (argument, input) in main.signature.arguments.iter().zip(inputs) {
        match signless(input) {
            None => text += &constant(argument.name, input),
            Some(plain) => {
                let bits = format!("{}_bits", argument.name);
                text += &(constant(&bits, &plain) + &bitcast(argument.name, &bits, &plain, input));
            }
        }
    }
    text += body;

    let tolerances = DEFAULT_TOLERANCES.map(|(name, default)| {
        let mut attributes = Tokens::new(main.attributes);
        let given = attributes.find(|token| token.text.strip_prefix("check.") == Some(name));
        let given = given.and_then(|key| main.attributes[key.end()..].split([' ', ',', '}']).nth(2));
        format!("{name} = {} : f32", given.map_or(default.to_owned(), |number| with_point(number.to_owned())))
    });
    let values = returned.split(" : ").next()?.split(", ");
    for (position, ((value, result), tensor)) in values.zip(&main.signature.results).zip(expected).enumerate()
    {
        let (wanted, mut ty) = (format!("%expected{position}"), format!("tensor<{}>", tensor.type_name()));
        let plain = signless(tensor);
        text += &constant(&wanted, plain.as_ref().unwrap_or(tensor));
        // A size that depends on the values is known only now.
        let (mut value, declared) = (value.to_owned(), result.ty.as_ref()?.in_mlir());
        if declared != ty {
            write!(text, "\n    %result{position} = tensor.cast {value} : {declared} to {ty}").ok()?;
            value = format!("%result{position}");
        }
        if let Some(plain) = plain {
            text += &bitcast(&format!("%bits{position}"), &value, tensor, &plain);
            (value, ty) = (format!("%bits{position}"), format!("tensor<{}>", plain.type_name()));
        }
        let (check, attributes) = match tensor.element.is_float() {
            true => ("expect_almost_eq", format!(" {{{}}}", tolerances.join(", "))),
            false => ("expect_eq", String::new()),
        };
        write!(text, "\n    \"check.{check}\"({value}, {wanted}){attributes} : ({ty}, {ty}) -> ()").ok()?;
    }
    Some(text + "\n    return\n  }" + main.around[1].trim_end() + "\n")
}

/// The same bits, if `tensor` is unsigned. IREE's barriers and checks take only signless integers.
fn signless(tensor: &Tensor) -> Option<Tensor> {
    let Dtype::Unsigned(bits) = tensor.element else { return None };
    Some(Tensor { element: Dtype::Integer(bits), shape: tensor.shape.clone(), bytes: tensor.bytes.clone() })
}

fn bitcast(name: &str, value: &str, from: &Tensor, to: &Tensor) -> String {
    let (from, to) = (from.type_name(), to.type_name());
    format!("\n    {name} = stablehlo.bitcast_convert {value} : (tensor<{from}>) -> tensor<{to}>")
}

/// Two lines that define `name` as a constant that the compiler cannot fold.
fn constant(name: &str, tensor: &Tensor) -> String {
    let ty = format!("tensor<{}>", tensor.type_name());
    let literal = if tensor.elements().len() <= MAX_LISTED_ELEMENTS || tensor.element == Dtype::I1 {
        nested(&tensor.shape, &tensor.bytes, tensor.element)
    } else {
        tensor.bytes.iter().fold("\"0x".to_owned(), |text, byte| text + &format!("{byte:02X}")) + "\""
    };
    let definition = format!("\n    {name}_data = arith.constant dense<{literal}> : {ty}");
    format!("{definition}\n    {name} = util.optimization_barrier {name}_data : {ty}")
}

fn nested(shape: &[usize], bytes: &[u8], element: Dtype) -> String {
    match (shape, bytes) {
        (_, []) => String::new(),
        ([], _) => match element.float(bytes) {
            Some(value) if value.is_finite() => with_point(element.show(bytes)),
            Some(_) => format!("{:#X}", bits(bytes)),
            None => element.show(bytes),
        },
        ([size, inner @ ..], _) => {
            let rows: Vec<_> =
                bytes.chunks(bytes.len() / size).map(|row| nested(inner, row, element)).collect();
            format!("[{}]", rows.join(", "))
        }
    }
}

/// MLIR reads a number as a float only if it has a point.
fn with_point(mut number: String) -> String {
    if !number.contains(['.', 'x']) {
        number.insert_str(number.find('e').unwrap_or(number.len()), ".0");
    }
    number
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_spelled_as_mlir_reads_them() {
        let values = [1e-7f32, -2.0, f32::NEG_INFINITY, 1.5e20];
        let text = nested(&[2, 2], values.map(f32::to_le_bytes).as_flattened(), Dtype::F32);
        assert_eq!(text, "[[1.0e-7, -2.0], [0xFF800000, 1.5e20]]");
    }
}
