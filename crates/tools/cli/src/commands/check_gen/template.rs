//! Makes one test of a template: inputs, then static shapes, then IREE's results.

use std::path::{Path, PathBuf};

use super::generator::Generator;
use super::instance::Instance;
use super::iree::Iree;
use super::signature::{Signature, Slot};
use super::write;
use crate::error::{Error, Result};
use crate::files::{MAX_FILE_BYTES, read_text};
use crate::mlir::tokens::{Token, Tokens};
use crate::mlir::{nesting, old_linalg};
use crate::tensor::{Tensor, TensorType};

/// Each round carries static shapes across one more border between linalg and StableHLO.
const REFINING_ROUNDS: usize = 4;

pub struct Template {
    pub path: PathBuf,
    pub text: String,
}

/// What decides a test, besides its template.
pub struct Recipe<'a> {
    pub name: &'a str,
    pub instance: &'a Instance,
    /// For the first arguments.
    pub generators: &'a [Generator],
    pub default: &'a Generator,
    pub seed: u64,
}

/// The function `@main` of a program that IREE has printed.
pub struct Main<'a> {
    /// The program before `func.func`, and after the body.
    pub around: [&'a str; 2],
    pub signature: Signature<'a>,
    /// With their braces, or empty.
    pub attributes: &'a str,
    /// With its braces.
    pub body: &'a str,
}

impl Template {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path, MAX_FILE_BYTES)?;
        nesting::check(&text).map_err(|error| Error::located(path, error))?;
        Ok(Self { path: path.to_owned(), text })
    }

    /// The text as IREE prints it, with its calls inlined.
    pub fn normalised(&self, iree: &Iree) -> Result<String> {
        let (text, respelling) =
            old_linalg::respell(&self.text).unwrap_or((self.text.clone(), Default::default()));
        let printed = iree.optimise(&text, &["--inline=default-pipeline=", "--symbol-dce"]);
        printed
            .map_err(|cause| Error::Tool(respelling.restore(&cause.to_string(), &iree.source(), &self.path)))
    }

    pub fn make_test(&self, recipe: &Recipe<'_>, iree: &mut Iree) -> Result<String> {
        let program = self.normalised(iree)?;
        let main = Main::find(&program).ok_or_else(|| Error::file(&self.path, "has no function @main"))?;
        instantiate(&main, recipe, iree).map_err(|cause| {
            Error::file(&self.path, format!("instance {}: {}", recipe.instance, iree.without_place(&cause)))
        })
    }
}

fn instantiate(main: &Main<'_>, recipe: &Recipe<'_>, iree: &mut Iree) -> Result<String> {
    let arguments = tensor_types(&main.signature.arguments, "argument")?;
    let results = tensor_types(&main.signature.results, "result")?;
    let (wanted, groups) = (arguments.len(), &recipe.instance.groups);
    if groups.len() != wanted || recipe.generators.len() > wanted || results.is_empty() {
        let cause = format!(
            "@main needs a result, and takes one group and at most one generator for each of its {wanted} arguments"
        );
        return Err(Error::Tool(cause));
    }
    let mut inputs = Vec::new();
    for (position, (ty, group)) in arguments.iter().zip(groups).enumerate() {
        let generator = recipe.generators.get(position).unwrap_or(recipe.default);
        let seed =
            recipe.seed << 32 ^ u64::from(crc32fast::hash(format!("{} {position}", recipe.name).as_bytes()));
        let input = generator.make(ty, group, seed, iree);
        inputs.push(input.map_err(|cause| Error::Tool(format!("argument {position}: {cause}")))?);
    }

    let mut passes = ["--canonicalize", "--coralnpu-refine-shapes"].repeat(REFINING_ROUNDS);
    passes.push("--canonicalize");
    let program = iree.optimise(&main.with_static_arguments(&inputs, &arguments, &results), &passes)?;
    let module = iree.compile(&program)?;
    let passed = inputs.iter().enumerate().map(|(position, input)| iree.pass(position, input));
    let elements: Vec<_> = results.iter().map(|ty| ty.element).collect();
    let expected = iree.call(&module, "main", &passed.collect::<Result<Vec<_>>>()?, &elements)?;
    let test = Main::find(&program).and_then(|main| write::test(recipe.name, &main, &inputs, &expected));
    test.ok_or_else(|| Error::Tool("@main must end in its only return".into()))
}

fn tensor_types(slots: &[Slot<'_>], what: &str) -> Result<Vec<TensorType>> {
    let unfit =
        |position| Error::Tool(format!("{what} {position} is not a ranked tensor of integers or floats"));
    slots.iter().enumerate().map(|(position, slot)| slot.ty.clone().ok_or_else(|| unfit(position))).collect()
}

impl<'a> Main<'a> {
    fn find(program: &'a str) -> Option<Self> {
        let mut tokens = Tokens::new(program);
        let start = loop {
            let start = tokens.find(|token| token.text == "func.func")?.start;
            tokens.eat("public");
            if tokens.peek()?.text == "@main" {
                break start;
            }
        };
        let signature = Signature::read(&mut tokens)?;
        let attributes = tokens.eat("attributes").and_then(|_| tokens.group("{")).map_or("", |it| it.text);
        let body: Token<'a> = tokens.group("{")?;
        Some(Self {
            around: [&program[..start], &program[body.end()..]],
            signature,
            attributes,
            body: body.text,
        })
    }

    /// The program, with `@main` taking the types of `inputs` and casting them to those it declared.
    fn with_static_arguments(
        &self,
        inputs: &[Tensor],
        declared: &[TensorType],
        results: &[TensorType],
    ) -> String {
        let (mut arguments, mut casts) = (Vec::new(), String::new());
        for ((Slot { name, .. }, input), ty) in self.signature.arguments.iter().zip(inputs).zip(declared) {
            let given = format!("{name}.static : tensor<{}>", input.type_name());
            casts += &format!("{name} = tensor.cast {given} to {}\n", ty.in_mlir());
            arguments.push(given);
        }
        let results: Vec<_> = results.iter().map(TensorType::in_mlir).collect();
        let attributes = if self.attributes.is_empty() { "{}" } else { self.attributes };
        let header = format!("func.func @main({}) -> ({})", arguments.join(", "), results.join(", "));
        let [before, after] = self.around;
        format!("{before}{header} attributes {attributes} {{\n{casts}{}{after}", &self.body[1..])
    }
}
