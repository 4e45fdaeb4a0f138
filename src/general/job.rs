//! A dispatch taken out of the user's module, and its form as an executable for IREE's code generator.

use coralnpu_image::{Access, Binding, Image};
use coralnpu_link::ENTRY_SYMBOL;
use coralnpu_mlir::{Dtype, Module, Operation, OperationBuilder, Session, Type, Value};
use coralnpu_target::MemoryMap;

use super::Failure;
use crate::dialect::MAX_BINDINGS;
use crate::read::linalg::Linalg;
use crate::read::site::Site;
use crate::read::static_bytes;

/// The body of the region that counts workgroups. Start-up code has the count as a constant, so with a dynamic
/// shape there is one, in which IREE loops over the tiles.
const IREES_WORKGROUPS: &str = "%x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      hal.return %x, %y, %z";
const ONE_WORKGROUP: &str = "%one = arith.constant 1 : index
      hal.return %one, %one, %one";

/// Needs no context, so that any thread can compile it.
pub struct Job {
    /// The executable's name, as a quoted string.
    executable: String,
    function: String,
    /// The bytecode of the module that holds the function.
    source: Vec<u8>,
    parameters: Vec<Parameter>,
    /// Whether it multiplies the elements along some dimension together.
    pub has_product: bool,
    pub has_reduction: bool,
}

/// An argument of the function, and the binding that carries it.
struct Parameter {
    read_only: bool,
    bytes: u32,
    kind: ParameterKind,
}

enum ParameterKind {
    /// With the type of the argument.
    Tensor { ty: String, dynamic_dimensions: usize },
    /// In a tensor of one element of this type.
    Scalar(String),
    /// In a tensor of one `i32`.
    Index,
}

fn is_product(linalg: Linalg<'_>) -> bool {
    let multiplies = |it: Value| ["arith.mulf", "arith.muli"].iter().any(|op| it.produced_by(op).is_some());
    linalg.is_reduction() && linalg.yields().into_iter().any(multiplies)
}

impl Job {
    pub fn new(site: &Site<'_>, memory: MemoryMap) -> Result<Self, Failure> {
        let bindings = site.bindings();
        if bindings.len() > MAX_BINDINGS {
            return Err(Failure::TooManyBindings(bindings.len()));
        }
        let [block] = site.function.blocks()[..] else {
            return Err(Failure::Form("its function has branches"));
        };
        let parameters = bindings.iter().zip(block.arguments()).map(|(binding, argument)| {
            let ty = binding.ty();
            let bytes = static_bytes(ty).ok_or_else(|| Failure::Type(ty.to_string()))?;
            Ok(Parameter {
                read_only: binding.after.is_none(),
                bytes: if ty.dynamic_dimensions() == 0 { bytes } else { Binding::ANY_SIZE },
                kind: ParameterKind::new(ty, argument.ty()),
            })
        });
        let parameters: Vec<_> = parameters.collect::<Result<_, Failure>>()?;
        if !fit_external_memory(&parameters, memory) {
            return Err(Failure::Form("its buffers do not fit external memory"));
        }
        Ok(Self {
            parameters,
            has_product: site.function.walk().into_iter().filter_map(Linalg::new).any(is_product),
            has_reduction: site
                .function
                .walk()
                .into_iter()
                .filter_map(Linalg::new)
                .any(|it| it.is_reduction()),
            executable: site.op.context().string(&site.executable).to_string(),
            function: site.function.symbol_name().unwrap_or_default(),
            source: site.function.parent().expect("a function is in a module").to_bytecode(),
        })
    }

    pub fn name(&self) -> &str {
        &self.function
    }

    pub fn binding_bytes(&self) -> Vec<u32> {
        self.parameters.iter().map(|parameter| parameter.bytes).collect()
    }

    pub fn is_dynamic(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.bytes == Binding::ANY_SIZE)
    }

    /// A module with one `hal.executable` for `target`, as IREE's `executable-sources` phase would leave it.
    pub fn to_executable<'s>(&self, session: &'s Session, target: &str) -> Result<Module<'s>, Failure> {
        let flags = |parameter: &Parameter| if parameter.read_only { ", ReadOnly" } else { "" };
        let bindings: Vec<_> = self
            .parameters
            .iter()
            .map(|it| format!("#hal.pipeline.binding<storage_buffer{}>", flags(it)))
            .collect();
        let prologues: Vec<_> =
            self.parameters.iter().enumerate().map(|(index, parameter)| parameter.prologue(index)).collect();
        let text = format!(
            include_str!("executable.mlir.in"),
            name = self.executable,
            entry = ENTRY_SYMBOL,
            target = target,
            count = if self.is_dynamic() { ONE_WORKGROUP } else { IREES_WORKGROUPS },
            bindings = bindings.join(", "),
            prologue = prologues.concat().join("\n"),
        );
        let mut module = session.parse(text.as_bytes()).map_err(Failure::Iree)?;
        let source = session.parse(&self.source).map_err(Failure::Iree)?;
        self.move_function(&source, &module, prologues.iter().map(Vec::len));
        // This adapts the loads and stores of `i1` tensors to their bindings of bytes.
        let encode = "hal.executable(hal.executable.variant(builtin.module(func.func(iree-stream-encode-device-tensors))))";
        session.run_passes(&mut module, encode).map_err(Failure::Iree)?;
        Ok(module)
    }

    /// Moves the function's body into the executable, behind a prologue for each parameter with so many ops.
    fn move_function<'m>(
        &self,
        source: &'m Module<'_>,
        module: &'m Module<'_>,
        prologues: impl Iterator<Item = usize>,
    ) {
        let entry = module
            .operation()
            .walk()
            .into_iter()
            .find(|op| op.name() == "func.func")
            .expect("the template has one");
        let function = source.symbols()[&self.function];
        let template = entry.children();
        let arguments = function.body().expect("the function has a body").arguments();
        // The template starts with one constant, and each prologue ends in the value of its parameter.
        let ends = prologues.scan(0, |end, length| Some(*end + length).inspect(|&next| *end = next));
        for (argument, end) in arguments.into_iter().zip(ends) {
            argument.replace_uses_with(template[end].result());
        }
        let (&terminator, body) = (template.last().expect("the template returns"), function.children());
        for &op in &body[..body.len() - 1] {
            op.move_before(terminator);
        }
        size_subspans(module, entry);
        // The workgroup count needs no workload.
        for op in
            entry.walk().into_iter().filter(|op| op.name() == "iree_tensor_ext.dispatch.workload.ordinal")
        {
            op.result().replace_uses_with(op.operands()[0]);
            module.erase(op);
        }
        let helpers = source.operation().children().into_iter().filter(|&op| op != function);
        helpers.for_each(|helper: Operation| helper.move_before(entry));
    }
}

/// As the runtime will lay them out. A dynamic size is checked there.
fn fit_external_memory(parameters: &[Parameter], memory: MemoryMap) -> bool {
    let binding = |parameter: &Parameter| {
        Binding::new(
            if parameter.bytes == Binding::ANY_SIZE { 0 } else { parameter.bytes },
            Access::ReadWrite,
        )
    };
    let bindings = parameters.iter().map(binding).collect();
    let image = Image {
        memory: memory.into(),
        board: Default::default(),
        bindings,
        constants: [],
        arena_bytes: 0,
        kernels: Vec::new(),
        commands: Vec::new(),
    };
    image.external_regions().is_some()
}

/// Makes each binding of dynamic shape anew where the function gives it its sizes.
fn size_subspans<'m>(module: &'m Module<'_>, function: Operation<'m>) {
    for tie in function.walk().into_iter().filter(|op| op.name() == "flow.dispatch.tie_shape") {
        let operands = tie.operands();
        let Some(template) = operands[0].producer() else { continue };
        let builder = OperationBuilder::new("hal.interface.binding.subspan", tie.location())
            .operand_groups(&[&template.operand_group(0), &operands[1..]])
            .results(&[operands[0].ty()]);
        let copy =
            |builder: OperationBuilder<'m>, name| builder.optional_attribute(name, template.attribute(name));
        let sized =
            ["layout", "binding", "descriptor_flags"].into_iter().fold(builder, copy).insert_before(tie);
        tie.result().replace_uses_with(sized.result());
        module.erase(tie);
    }
}

impl ParameterKind {
    fn new(operand: Type<'_>, argument: Type<'_>) -> Self {
        match operand.scalar() {
            None => Self::Tensor {
                ty: argument.to_string().replace("i1>", "i8>"),
                dynamic_dimensions: operand.dynamic_dimensions(),
            },
            Some(Dtype::Index) => Self::Index,
            Some(_) => Self::Scalar(operand.to_string()),
        }
    }
}

impl Parameter {
    /// The ops that make the parameter's value from binding `index`.
    fn prologue(&self, index: usize) -> Vec<String> {
        let flags = if self.read_only { "flags(ReadOnly)" } else { "" };
        let subspan = |ty: &str| {
            format!(
                "%binding{index} = hal.interface.binding.subspan layout(#layout) binding({index}) offset(%zero) {flags} : {ty}"
            )
        };
        let (stored, conversion) = match &self.kind {
            ParameterKind::Tensor { ty, dynamic_dimensions: 0 } => return vec![subspan(ty)],
            // `size_subspans` replaces the zeros.
            ParameterKind::Tensor { ty, dynamic_dimensions } => {
                return vec![subspan(&format!("{ty}{{{}}}", vec!["%zero"; *dynamic_dimensions].join(", ")))];
            }
            ParameterKind::Index => ("i32", Some(("arith.index_cast", "index"))),
            ParameterKind::Scalar(ty) if ty == "i1" => ("i8", Some(("arith.trunci", "i1"))),
            ParameterKind::Scalar(ty) => (ty.as_str(), None),
        };
        let tensor = format!("tensor<1x{stored}>");
        let binding = format!("!iree_tensor_ext.dispatch.tensor<readonly:{tensor}>");
        let mut ops = vec![
            subspan(&binding),
            format!(
                "%tensor{index} = iree_tensor_ext.dispatch.tensor.load %binding{index}, offsets = [0], sizes = [1], strides = [1] : {binding} -> {tensor}"
            ),
            format!("%scalar{index} = tensor.extract %tensor{index}[%zero] : {tensor}"),
        ];
        ops.extend(
            conversion.map(|(op, ty)| format!("%converted{index} = {op} %scalar{index} : {stored} to {ty}")),
        );
        ops
    }
}
