//! Turns a plan into a program: kernels at their addresses, and the commands that load and run them.

use coralnpu_graph::Layer;
use coralnpu_image::{Command, Image, Kernel, Pointer, Segment, table};
use coralnpu_target::{ROW_BYTES, Target};

use crate::kernel::frame;
use crate::plan::{Plan, Stage, Tuned};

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
        placed: 0,
        staying: Vec::new(),
        depth: 0,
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
    /// The kernel that runs next, and the first after the repeats that have been laid out in ITCM.
    next: usize,
    placed: usize,
    /// The kernels that are loaded before their repeat.
    staying: Vec<usize>,
    /// How many repeats are open.
    depth: usize,
    /// What the address table is known to hold.
    table: Vec<Pointer>,
}

impl Assembler<'_> {
    fn stage(&mut self, index: usize) {
        match &self.plan.stages[index] {
            Stage::Tuned(tuned) => {
                self.point_at_buffers();
                tuned.parts.iter().flat_map(|part| &part.pointers).for_each(|it| self.point(it.clone()));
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
                self.depth += 1;
            }
            Stage::End => {
                self.commands.push(Command::End);
                self.depth -= 1;
                self.table.retain(|pointer| pointer.strides.len() <= self.depth);
            }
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
        if !self.staying.contains(&self.next) {
            self.commands.push(Command::Load(self.next));
        }
        self.commands.push(Command::Run(self.next));
        self.next += 1;
    }

    /// Loads as many of the next `count` kernels as can stay in ITCM, so that a repeat need not load them in each turn.
    /// The others take turns in what is left.
    fn load_side_by_side(&mut self, count: usize) {
        if self.placed > self.next {
            return;
        }
        self.placed = self.next + count;
        let rows = |kernel: &Kernel| (kernel.segments[0].bytes.len() as u32).next_multiple_of(ROW_BYTES);
        let mut by_size: Vec<usize> = (self.next..self.placed).collect();
        by_size.sort_by_key(|&it| rows(&self.kernels[it]));
        let largest = by_size.last().map_or(0, |&it| rows(&self.kernels[it]));
        let fit_together =
            by_size.iter().map(|&it| rows(&self.kernels[it])).sum::<u32>() <= self.target.kernel_bytes();
        let mut offset = if fit_together { 0 } else { largest };
        for index in by_size {
            let (kernel, address) = (&mut self.kernels[index], self.target.memory.itcm.base + offset);
            offset += rows(kernel);
            if offset <= self.target.kernel_bytes() {
                (kernel.entry, kernel.segments[0].address) = (address, address);
                self.commands.push(Command::Load(index));
                self.staying.push(index);
            }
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
