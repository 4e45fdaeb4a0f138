//! One run of IREE's code generator and linker on a dispatch.

use std::path::Path;

use coralnpu_link::{Layout, TileLimits, Workgroups};
use coralnpu_mlir::{Attribute, Module, Operation, Session};
use coralnpu_target::{Features, VLEN_BYTES};

use super::linker::{Linked, OBJECT_FILE, Object};
use super::scratch::{self, Scratch};
use super::{Failure, Job, half, limits, math};
use crate::options::Options;
use crate::read::linalg::Linalg;

/// Code with more LLVM operations than this for each word of ITCM is not worth LLVM's time.
const HOPELESS_OPS_PER_WORD: usize = 4;

const LIBRARY_LOWERING: &str = "func.func(iree-codegen-math-transform),convert-scf-to-cf,iree-convert-to-llvm,reconcile-unrealized-casts";

#[derive(Debug)]
pub struct Attempt {
    /// `None` keeps IREE's own tile sizes and its unrolling.
    pub tiles: Option<TileLimits>,
    pub vectors: bool,
    /// Whether a tile may take several steps of a dynamic loop, so that the last one needs a mask.
    pub masks: bool,
    /// Whether `library.mlir` is compiled in.
    pub library: bool,
    /// The last attempt always gets as far as a size in bytes.
    pub last: bool,
}

impl Attempt {
    pub fn run(&self, session: &Session, job: &Job, options: &Options) -> Result<Linked, Failure> {
        let scratch = Scratch::new()?;
        let object = scratch.path(OBJECT_FILE);
        let features = self.features(options.target.features);
        let target = self.target(&features, &object, options);

        let mut module = job.to_executable(session, &target)?;
        session
            .compile(&mut module, "executable-sources", "executable-configurations")
            .map_err(Failure::Iree)?;
        // Only now has IREE spelled out its softmax.
        math::expand(&module, options.fast_math);
        half::widen(&module);
        // A dynamic job is one workgroup, and IREE would give that only one of a static number of tiles.
        if job.is_dynamic() {
            let whole = TileLimits { vector: u64::MAX, workgroup: 0 };
            rewrite_tiles(&module, |_, config| coralnpu_link::shrink_tiles(config, whole));
        }
        if !self.masks {
            rewrite_tiles(&module, |op, config| {
                let linalg = Linalg::new(op);
                coralnpu_link::step_singly(config, |it| {
                    linalg.as_ref().is_none_or(|op| op.extent(it).is_none())
                })
            });
        }
        if let Some(limits) = self.tiles {
            rewrite_tiles(&module, |_, config| coralnpu_link::shrink_tiles(config, limits));
        }
        if let Some(copies) = options.target.limits.max_unroll {
            let lanes = vector_bytes(&features) / 4;
            rewrite_tiles(&module, |_, config| {
                coralnpu_link::limit_unrolling(config, copies.into(), lanes.into())
            });
        }
        session
            .compile(&mut module, "executable-configurations", "executable-targets")
            .map_err(|error| limits::explain(error, &options.target))?;
        if self.masks && job.is_dynamic() && job.has_reduction && selects_from_a_load(&module) {
            return Err(Failure::LostMask);
        }
        let workgroups =
            workgroups(&module).ok_or(Failure::Form("its number of workgroups is not a constant"))?;
        if find(&module, "hal.executable.variant").attribute("hal.executable.imports").is_some() {
            return Err(Failure::Form("it calls a function of the host"));
        }
        let words = options.target.memory.itcm.size as usize / 4;
        if !self.last && module.operation().walk().len() > HOPELESS_OPS_PER_WORD * words {
            return Err(Failure::FarTooLarge);
        }
        if self.library {
            add_library(session, &module, &target)?;
        }
        forbid_jump_tables(&module);
        if let Err(error) = session.compile(&mut module, "executable-targets", "hal") {
            scratch::check_room()?;
            return Err(Failure::Iree(error));
        }

        let layout = Layout { memory: options.target.memory, features, binding_bytes: job.binding_bytes() };
        Object::read(&scratch, layout, workgroups)?.link(options)
    }

    /// IREE's LLVM does not know the matrix unit. Given bf16, it uses the scalar loads and moves that the core
    /// gets wrong, so IREE converts bf16 with integer instructions instead. Code for the real core's vectors
    /// is right on longer ones too, and every simulator has that length.
    fn features(&self, target: Features) -> Features {
        let features = Features {
            zfbfmin: false,
            zvfbfmin: false,
            zvfbfwma: false,
            vlen: target.vlen.min(8 * VLEN_BYTES),
            ..target.without_zvt()
        };
        if self.vectors { features } else { Features { zve32x: false, zve32f: false, ..features } }
    }

    /// What IREE's flags for RV32 give, but as a static library, which is an object file at `object`.
    fn target(&self, features: &Features, object: &Path, options: &Options) -> String {
        let escaped: String =
            object.as_os_str().as_encoded_bytes().iter().map(|byte| format!("\\{byte:02X}")).collect();
        format!(
            include_str!("target.mlir.in"),
            features = features,
            abi = options.abi,
            vector_bytes = vector_bytes(features),
            stack_bytes = limits::stack_object_bytes(&options.target),
            debug_symbols = options.linking.debug_symbols,
            unroll = self.tiles.is_none() && options.target.limits.max_unroll.is_none(),
            object = escaped,
        )
    }
}

/// The size of the vectors that IREE tiles for.
fn vector_bytes(features: &Features) -> u32 {
    features.vlen / 4
}

fn find<'m>(module: &'m Module<'_>, name: &str) -> Operation<'m> {
    module.operation().walk().into_iter().find(|op| op.name() == name).expect("IREE keeps the executable")
}

fn rewrite_tiles(module: &Module<'_>, rewrite: impl Fn(Operation<'_>, &str) -> String) {
    const CONFIG: &str = "lowering_config";
    for op in module.operation().walk() {
        let smaller = op.attribute(CONFIG).map(|config| rewrite(op, &config.to_string()));
        if let Some(config) = smaller.and_then(|text| module.context().parse_attribute(&text)) {
            op.set_attribute(CONFIG, config);
        }
    }
}

/// Where IREE starts a sum in a masked tile, it can load the whole tile and then select from that. This finds each such
/// load, and some that are harmless.
fn selects_from_a_load(module: &Module<'_>) -> bool {
    module.operation().walk().into_iter().filter(|op| op.name() == "llvm.select").any(|select| {
        let operands = select.operands();
        operands[0].ty().scalar().is_none() && operands[2].produced_by("llvm.load").is_some()
    })
}

/// They would hold addresses of code, which must run anywhere in ITCM.
fn forbid_jump_tables(module: &Module<'_>) {
    let attribute =
        module.context().parse_attribute(r#"[["no-jump-tables", "true"]]"#).expect("it is a list");
    for function in module.operation().walk().into_iter().filter(|op| op.name() == "llvm.func") {
        if function.attribute("passthrough").is_none() {
            function.set_attribute("passthrough", attribute);
        }
    }
}

fn workgroups(module: &Module<'_>) -> Option<Workgroups> {
    let export = find(module, "hal.executable.export");
    let number = |attribute: Attribute| u32::try_from(attribute.as_integer()?).ok();
    let counts = export.child("hal.return")?.operands().into_iter();
    let counts: Option<Vec<_>> =
        counts.map(|count| number(count.produced_by("arith.constant")?.attribute("value")?)).collect();
    let local_bytes = export.attribute("workgroup_local_memory").map_or(Some(0), number)?;
    Some(Workgroups { count: counts?.try_into().ok()?, local_bytes })
}

/// IREE makes every function local to its object, so the routines must join the kernel's own module.
fn add_library(session: &Session, module: &Module<'_>, target: &str) -> Result<(), Failure> {
    let text = format!(
        "module attributes {{hal.executable.target = {target}}} {{\n{}}}",
        include_str!("library.mlir")
    );
    let mut library = session.parse(text.as_bytes()).map_err(Failure::Iree)?;
    session.run_passes(&mut library, LIBRARY_LOWERING).map_err(Failure::Iree)?;
    let anchor = find(module, "llvm.func");
    for routine in library.operation().children() {
        // Nothing names a routine until LLVM lowers an instruction to a call, so it must not look unused.
        routine.set_attribute("sym_visibility", module.context().string("public"));
        routine.move_before(anchor);
    }
    Ok(())
}
