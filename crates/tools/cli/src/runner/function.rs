//! Chooses a function of a compiled module, and reads what the module records of its arguments.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::data::Port;
use crate::data::port::Metadata;
use crate::dtype;
use crate::error::{Error, Result};
use crate::formats::reflection::{self, Export};
use crate::tensor::{Dtype, Tensor, TensorType};

/// Our importers record a model's inputs and outputs under this key, as JSON.
const INTERFACE: &str = "coralnpu.interface";
/// IREE records the types under this one, but not for a function that came through Torch.
const DECLARATION: &str = "iree.abi.declaration";
/// `i`, `u` or `-` for each argument of a model, whose integers are signed unless they are unsigned.
const SIGNS: &str = "coralnpu.argument_signs";

pub struct Function {
    /// The user's file, for errors.
    pub file: PathBuf,
    /// The name of its module in the VM.
    pub module: String,
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// Empty but for an imported model.
    pub interface: Interface,
    convention: String,
}

#[derive(Clone, Default)]
pub struct Parameter {
    /// That of a scalar has no dimensions.
    pub ty: Option<TensorType>,
    /// MLIR's own integers can be either.
    pub is_unsigned: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub stateful: bool,
    aliases: Vec<String>,
    inputs: Vec<Recorded>,
    outputs: Vec<Recorded>,
}

/// An input or a result of a model.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Recorded {
    name: String,
    key: Option<String>,
    scale: Option<f64>,
    zero_point: Option<f64>,
    metadata: Metadata,
    shape: Vec<Option<usize>>,
    dtype: String,
}

impl Function {
    /// The function that has this name or alias. Without one, the only public function, or a model's first
    /// signature. `module` was made from `file`.
    pub fn choose(module: &Path, file: &Path, name: Option<&OsStr>) -> Result<Self> {
        let outline = reflection::outline(module)
            .ok_or_else(|| Error::file(file, "is damaged: it lists no functions"))?;
        let mut all: Vec<_> = outline.exports.iter().map(|it| Self::new(file, &outline.name, it)).collect();
        let public: Vec<_> = (0..all.len()).filter(|&index| all[index].is_public()).collect();
        let aliased = |name: &OsStr| {
            public.iter().copied().find(|&index| all[index].interface.aliases.iter().any(|it| name == &**it))
        };
        let chosen = match (name, &public[..]) {
            (Some(name), _) => all.iter().position(|it| name == &*it.name).or_else(|| aliased(name)),
            (None, &[only]) => Some(only),
            (None, _) => aliased("main".as_ref()),
        };
        if let Some(index) = chosen {
            return Ok(all.swap_remove(index));
        }
        let names = public.iter().flat_map(|&index| all[index].names()).collect::<Vec<_>>().join(", ");
        let cause = match name {
            _ if public.is_empty() => "has no public function".into(),
            Some(name) => {
                format!("has no function {name:?}; --function takes one of its public functions: {names}")
            }
            None => format!("has several public functions; name one of {names} with --function"),
        };
        Err(Error::file(file, cause))
    }

    fn new(file: &Path, module: &str, export: &Export) -> Self {
        let attribute = |key| export.attributes.get(key).map_or("", String::as_str);
        let interface: Interface = serde_json::from_str(attribute(INTERFACE)).unwrap_or_default();
        let mut parameters = match &interface.inputs[..] {
            [] => declared(attribute(DECLARATION)).unwrap_or_default(),
            inputs => inputs.iter().map(Recorded::parameter).collect(),
        };
        parameters.resize(parameters.len().max(attribute(SIGNS).len()), Parameter::default());
        for (parameter, sign) in parameters.iter_mut().zip(attribute(SIGNS).chars()) {
            parameter.is_unsigned = parameter.is_unsigned.or((sign != '-').then_some(sign == 'u'));
        }
        let (module, name, convention) = (module.into(), export.name.clone(), export.convention.clone());
        Self { file: file.to_owned(), module, name, parameters, interface, convention }
    }

    /// `None` for one whose type the module does not record.
    pub fn inputs(&self) -> Vec<Option<Port>> {
        let port = |(index, parameter): (usize, &Parameter)| match self.interface.inputs.get(index) {
            Some(recorded) => recorded.port(),
            None => {
                let mut ty = parameter.ty.clone()?;
                if let Dtype::Signed(bits) = ty.element {
                    ty.element = Dtype::Integer(bits);
                }
                Some(Port::plain(format!("input{index}"), ty))
            }
        };
        self.parameters.iter().enumerate().map(port).collect()
    }

    /// Those of an imported model. Any other records none.
    pub fn outputs(&self) -> Option<Vec<Port>> {
        let ports: Option<Vec<_>> = self.interface.outputs.iter().map(Recorded::port).collect();
        ports.filter(|ports| !ports.is_empty())
    }

    /// What is known of the result at `index`, and its `tensor` with the sign that IREE may have dropped.
    pub fn result(&self, index: usize, tensor: Tensor) -> (Port, Tensor) {
        let recorded = self.interface.outputs.get(index).and_then(Recorded::port);
        let port = recorded.unwrap_or_else(|| Port::plain(format!("result[{index}]"), tensor.ty()));
        let tensor = port.with_sign(tensor);
        (port, tensor)
    }

    /// Its name and its aliases.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.interface.aliases).map(String::as_str)
    }

    /// IREE makes an initialiser, and an asynchronous twin of each function from Torch.
    fn is_public(&self) -> bool {
        !self.name.starts_with("__") && !self.name.contains('$')
    }

    /// The VM's letter for each argument, and for each result.
    pub fn convention(&self) -> [&str; 2] {
        let (arguments, results) =
            self.convention.trim_start_matches('0').split_once('_').unwrap_or_default();
        [arguments, results].map(|letters| letters.trim_matches('v'))
    }
}

impl Recorded {
    fn port(&self) -> Option<Port> {
        let quantisation = self.scale.filter(|&scale| scale > 0.0).zip(self.zero_point);
        let (name, key, metadata) = (self.name.clone(), self.key.clone(), self.metadata.clone());
        Some(Port { name, key, ty: self.ty()?, quantisation, is_declared: true, metadata })
    }

    fn ty(&self) -> Option<TensorType> {
        Some(TensorType { element: dtype::of_numpy(&self.dtype)?, shape: self.shape.clone() })
    }

    fn parameter(&self) -> Parameter {
        Parameter {
            ty: self.ty(),
            is_unsigned: self.dtype.contains("int").then(|| self.dtype.starts_with('u')),
        }
    }
}

/// The arguments in `sync func @f(%a: tensor<2xi8> {iree.abi.encoding = tensor<2xui8>}, %b: f32) -> ...`.
fn declared(declaration: &str) -> Option<Vec<Parameter>> {
    let list = declaration.split_once(") -> ")?.0.split_once("(%")?.1;
    let parameter = |argument: &str| {
        let (_, ty) = argument.split_once("iree.abi.encoding = ").or_else(|| argument.split_once(": "))?;
        let ty = ty.split([' ', ',', '}']).next()?;
        let ty =
            TensorType::parse(ty.strip_prefix("tensor<").and_then(|it| it.strip_suffix('>')).unwrap_or(ty))?;
        let is_unsigned = match ty.element {
            Dtype::Signed(_) => Some(false),
            Dtype::Unsigned(_) => Some(true),
            _ => None,
        };
        Some(Parameter { ty: Some(ty), is_unsigned })
    };
    Some(list.split(", %").map(|argument| parameter(argument).unwrap_or_default()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_gives_types_and_the_signs_that_it_has() {
        let text = "sync func @f(%a: tensor<2xi8> {iree.abi.encoding = tensor<2xui8>}, %b: !hal.buffer_view, \
                    %c: tensor<?xcomplex<f32>>, %d: i8) -> (%output0: tensor<2xi8>)";
        let show =
            |it: &Parameter| (it.ty.as_ref().map_or(String::new(), ToString::to_string), it.is_unsigned);
        let expected = [("2xui8", Some(true)), ("", None), ("?xcf64", None), ("i8", None)];
        assert!(declared(text).unwrap().iter().map(show).eq(expected.map(|(ty, sign)| (ty.into(), sign))));
        assert!(declared("sync func @f() -> (%output0: tensor<2xi8>)").is_none());
    }
}
