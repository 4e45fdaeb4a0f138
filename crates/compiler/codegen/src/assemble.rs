//! Turns a plan into a program: kernels at their addresses, and the commands that load and run them.

use coralnpu_graph::Layer;
use coralnpu_image::{Command, Image, Kernel, Pointer, Segment, table};
use coralnpu_target::Target;

use crate::kernel::frame;
use crate::plan::{Address, Plan, Stage, Tuned};

/// `general` are the kernels of the plan's general stages, in order.
pub fn assemble(plan: &Plan, general: Vec<Kernel>, target: &Target) -> Image {
    let mut general = general.into_iter();
    let kernel = |stage: &Stage| match stage {
        Stage::Tuned(tuned) => Some(kernel(tuned, target)),
        Stage::General { .. } => Some(general.next().expect("each general stage has a kernel")),
        Stage::Repeat(_) | Stage::End => None,
    };
    let mut assembler = Assembler {
        plan,
        target,
        kernels: plan.stages.iter().filter_map(kernel).collect(),
        commands: Vec::new(),
        next: 0,
        loaded: 0,
        table: Vec::new(),
    };
    (0..plan.stages.len()).for_each(|index| assembler.stage(index));
    Image {
        memory: target.memory.into(),
        board: target.board,
        bindings: plan.bindings.clone(),
        constants: plan.constants.clone(),
        arena_bytes: plan.arena_bytes,
        kernels: assembler.kernels,
        commands: assembler.commands,
    }
}

fn kernel(tuned: &Tuned, target: &Target) -> Kernel {
    let (itcm, dtcm) = (target.memory.itcm, target.memory.dtcm);
    let body = tuned.parts.iter().flat_map(|part| part.instructions.iter().copied());
    let Layer { name, executable, export, .. } = (tuned.layer.clone()).unwrap_or_else(|| Layer {
        executable: Layer::COPIES.into(),
        export: Layer::COPIES.into(),
        ..Layer::default()
    });
    Kernel {
        executable,
        name: export,
        layer: name,
        id: tuned.layer.as_ref().map(|layer| layer.id),
        codegen: tuned.codegen(),
        entry: itcm.base,
        segments: vec![Segment { address: itcm.base, bytes: frame::encode(body, tuned.units()) }],
        dtcm_used: tuned.parts.iter().map(|part| part.dtcm_bytes).max().unwrap_or(0),
        stack: dtcm.end() - target.limits.partition.map_or(0, |it| it.stack_bytes)..dtcm.end(),
    }
}

struct Assembler<'a> {
    plan: &'a Plan,
    target: &'a Target,
    kernels: Vec<Kernel>,
    commands: Vec<Command>,
    /// The kernel that runs next, and the first that has not been loaded.
    next: usize,
    loaded: usize,
    /// What the address table is known to hold.
    table: Vec<Pointer>,
}

impl Assembler<'_> {
    fn stage(&mut self, index: usize) {
        match &self.plan.stages[index] {
            Stage::Tuned(tuned) => {
                self.point_at_buffers();
                for buffer in tuned.parts.iter().flat_map(|part| part.reads.iter().chain([&part.writes])) {
                    match &buffer.at {
                        Address::External(pointer) if pointer.slot != pointer.base.slot() => {
                            self.point(pointer.clone())
                        }
                        _ => {}
                    }
                }
                self.run();
            }
            Stage::General { operands, .. } => {
                let slotted = operands
                    .iter()
                    .enumerate()
                    .map(|(it, pointer)| Pointer { slot: table::binding_offset(it), ..pointer.clone() });
                self.commands.extend(slotted.map(Command::Point));
                self.run();
                self.table.clear();
            }
            Stage::Repeat(count) => {
                let body = body(&self.plan.stages[index + 1..]);
                if body.iter().any(|stage| matches!(stage, Stage::General { .. })) {
                    self.table.clear();
                } else {
                    self.point_at_buffers();
                    self.load_side_by_side(
                        body.iter().filter(|stage| matches!(stage, Stage::Tuned(_))).count(),
                    );
                }
                self.commands.push(Command::Repeat(*count));
            }
            Stage::End => self.commands.push(Command::End),
        }
    }

    fn point_at_buffers(&mut self) {
        for command in Command::in_order(self.plan.bindings.len(), 0) {
            if let Command::Point(pointer) = command {
                self.point(pointer);
            }
        }
    }

    fn point(&mut self, pointer: Pointer) {
        if !self.table.contains(&pointer) {
            self.table.push(pointer.clone());
            self.commands.push(Command::Point(pointer));
        }
    }

    fn run(&mut self) {
        if self.next == self.loaded {
            self.commands.push(Command::Load(self.next));
            self.loaded += 1;
        }
        self.commands.push(Command::Run(self.next));
        self.next += 1;
    }

    /// Loads the next `count` kernels now, if they fit together, so that a repeat need not load them in each turn.
    fn load_side_by_side(&mut self, count: usize) {
        let kernels = &mut self.kernels[self.next..][..count];
        let rows = |kernel: &Kernel| {
            (kernel.segments[0].bytes.len() as u32).next_multiple_of(coralnpu_target::ROW_BYTES)
        };
        if self.loaded > self.next || kernels.iter().map(rows).sum::<u32>() > self.target.kernel_bytes() {
            return;
        }
        let mut address = self.target.memory.itcm.base;
        for kernel in kernels {
            (kernel.entry, kernel.segments[0].address) = (address, address);
            address += rows(kernel);
            self.commands.push(Command::Load(self.loaded));
            self.loaded += 1;
        }
    }
}

/// The stages up to the `End` of the repeat that has just begun.
fn body(stages: &[Stage]) -> &[Stage] {
    let mut depth = 1;
    let ends = |stage: &Stage| {
        depth += i32::from(matches!(stage, Stage::Repeat(_))) - i32::from(matches!(stage, Stage::End));
        depth == 0
    };
    &stages[..stages.iter().position(ends).expect("a repeat has an end")]
}
