//! Random models of layers, slices, updates, loops and state, run as firmware would against plain vectors.

use std::convert::Infallible;

use coralnpu_graph::Binary::SubI;
use coralnpu_graph::Element::{I8, I16};
use coralnpu_graph::*;
use coralnpu_image::{Codegen, Command, Image, Kernel, Segment, Turn, table};
use coralnpu_isa::{Condition, Inst, LoadOp, StoreOp, XReg};
use coralnpu_sim::{External, Machine, Run};
use coralnpu_target::{DDR, Target};
use fastrand::Rng;

use crate::harness::{Build, add_layer, input, map, step, tuned};
use crate::layers::{copy_into, plus};

const SIZES: [usize; 5] = [6, 16, 22, 48, 96];

/// What a layer computes.
#[derive(Clone, Copy)]
enum Function {
    PlusThree,
    Difference,
    /// Writes its input to every other byte of its result, from the second.
    Interleave,
}

struct Drawing {
    rng: Rng,
    model: Model,
    /// By step.
    functions: Vec<Option<Function>>,
    /// The tensors that a step may use now, and the counts of the open repeats.
    visible: Vec<TensorId>,
    counts: Vec<u32>,
    has_vectors: bool,
}

impl Drawing {
    fn bytes(&self, tensor: TensorId) -> usize {
        self.model.tensors[tensor].bytes
    }

    /// Mostly a recent one, so that values are used up and their buffers can be taken over.
    fn any(&mut self) -> TensorId {
        let recent = if self.rng.bool() { 2 } else { usize::MAX };
        self.visible[self.rng.usize(self.visible.len().saturating_sub(recent)..self.visible.len())]
    }

    fn sized(&mut self, bytes: usize) -> TensorId {
        let found =
            (0..12).map(|_| self.any()).collect::<Vec<_>>().into_iter().find(|&it| self.bytes(it) == bytes);
        found.unwrap_or_else(|| {
            let source = match self.rng.bool() && bytes.is_multiple_of(2) {
                true => Source::Splat(Splat { element: I16, bits: self.rng.u16(..).into() }),
                false => Source::Constant((0..bytes).map(|_| self.rng.u8(..)).collect()),
            };
            self.model.push(bytes, source)
        })
    }

    /// One that stays within `room` in every turn.
    fn offset(&mut self, mut room: usize) -> Offset {
        let mut offset = Offset::default();
        for &count in &self.counts {
            let stride = if self.rng.bool() { self.rng.usize(..=room / count as usize) } else { 0 };
            let (span, is_backwards) = (stride * (count as usize - 1), self.rng.u8(..4) == 0);
            offset.strides.push(if is_backwards { -(stride as i64) } else { stride as i64 });
            offset.start += if is_backwards { span as i64 } else { 0 };
            room -= span;
        }
        Offset { start: offset.start + self.rng.usize(..=room) as i64, ..offset }
    }

    fn layer(&mut self) -> TensorId {
        let first = self.any();
        let bytes = self.bytes(first);
        let (function, dispatch, inputs, before) = match self.rng.u8(..4) {
            0 | 1 => (Function::PlusThree, plus(&[bytes], 3), vec![first], None),
            2 if bytes <= 48 => {
                let before = match self.rng.bool() {
                    true => self.sized(2 * bytes),
                    false => self.model.push(2 * bytes, Source::Splat(Splat { element: I8, bits: 7 })),
                };
                (
                    Function::Interleave,
                    copy_into(&[bytes], &[2 * bytes], &[1], &[2]),
                    vec![first],
                    Some(before),
                )
            }
            _ => {
                let difference = map(&[bytes], &[I8, I8], |body, it| body.op(SubI, it[0], it[1]));
                (Function::Difference, difference, vec![first, self.sized(bytes)], None)
            }
        };
        self.functions.resize(self.model.steps.len(), None);
        if self.has_vectors && self.rng.u8(..5) > 0 {
            self.functions.push(Some(function));
            return step(&mut self.model, dispatch, &inputs, before);
        }
        // A general kernel, which may work in place.
        let after = Some(self.model.push(bytes, Source::Result));
        let operands = match self.rng.bool() {
            true => vec![LayerOperand { before: Some(first), after }],
            false => {
                vec![LayerOperand { before: Some(first), after: None }, LayerOperand { before: None, after }]
            }
        };
        self.functions.push(Some(Function::PlusThree));
        add_layer(&mut self.model, None, operands);
        TensorId(self.model.tensors.len() - 1)
    }

    fn steps(&mut self, count: usize) {
        for _ in 0..count {
            let (whole, size) = (self.any(), SIZES[self.rng.usize(..SIZES.len())]);
            let size = size.min(self.bytes(whole));
            let offset = self.offset(self.bytes(whole) - size);
            let made = match self.rng.u8(..8) {
                0 | 1 => {
                    let result = self.model.push(size, Source::Result);
                    self.model.steps.push(Step::Slice { source: whole, offset, result });
                    vec![result]
                }
                2 | 3 => {
                    let (part, result) =
                        (self.sized(size), self.model.push(self.bytes(whole), Source::Result));
                    self.model.steps.push(Step::Update { target: whole, part, offset, result });
                    vec![result]
                }
                4 if self.counts.len() < 2 => self.repeat(),
                _ => vec![self.layer()],
            };
            self.visible.extend(made);
        }
    }

    fn repeat(&mut self) -> Vec<TensorId> {
        let first: Vec<_> = (0..self.rng.usize(1..4)).map(|_| self.any()).collect();
        let sizes: Vec<_> = first.iter().map(|&it| self.bytes(it)).collect();
        let [current, results] =
            [(); 2].map(|()| sizes.iter().map(|&it| self.model.push(it, Source::Result)).collect::<Vec<_>>());
        let (count, outside, steps) = (self.rng.u32(1..4), self.visible.len(), self.rng.usize(..6));
        self.visible.extend(&current);
        self.model.steps.push(Step::Repeat { count, first, current });
        self.counts.push(count);
        self.steps(steps);
        self.counts.pop();
        let next = sizes.iter().map(|&bytes| self.sized(bytes)).collect();
        self.model.steps.push(Step::End { next, results: results.clone() });
        self.visible.truncate(outside);
        results
    }

    fn new(seed: u64, has_vectors: bool) -> Self {
        let mut it = Self {
            rng: Rng::with_seed(seed),
            model: Model::default(),
            functions: Vec::new(),
            visible: Vec::new(),
            counts: Vec::new(),
            has_vectors,
        };
        let sizes: Vec<_> = (0..it.rng.usize(2..6)).map(|_| SIZES[it.rng.usize(..SIZES.len())]).collect();
        let (inputs, states) = sizes.split_at(it.rng.usize(1..=2));
        let states: Vec<_> = states.iter().map(|&bytes| it.model.push(bytes, Source::State)).collect();
        it.visible = inputs.iter().map(|&bytes| input(&mut it.model, bytes)).chain(states.clone()).collect();
        let count = it.rng.usize(..12);
        it.steps(count);
        it.model.states =
            states.into_iter().map(|current| State { current, next: it.sized(it.bytes(current)) }).collect();
        it.model.outputs = (0..it.rng.usize(1..4)).map(|_| it.any()).collect();
        it
    }

    /// Evaluates one call into `values`, which has the inputs and the states.
    fn evaluate(&self, values: &mut [Vec<u8>]) {
        let assign = |values: &mut [Vec<u8>], to: &[TensorId], from: &[TensorId]| {
            let moved: Vec<_> = from.iter().map(|&it| values[it].clone()).collect();
            to.iter().zip(moved).for_each(|(&it, value)| values[it] = value);
        };
        // The step of each open repeat, and the turns that it has made.
        let (mut index, mut open) = (0, Vec::<(usize, u32)>::new());
        while let Some(step) = self.model.steps.get(index) {
            let at = |offset: &Offset| {
                (offset.start
                    + offset.strides.iter().zip(&open).map(|(by, it)| by * i64::from(it.1)).sum::<i64>())
                    as usize
            };
            let reads: Vec<_> = step.reads().into_iter().map(|it| values[it].clone()).collect();
            match step {
                Step::Layer { .. } => {
                    values[step.makes()[0]] = match self.functions[index].unwrap() {
                        Function::PlusThree => reads[0].iter().map(|it| it.wrapping_add(3)).collect(),
                        Function::Difference => {
                            reads[0].iter().zip(&reads[1]).map(|(a, b)| a.wrapping_sub(*b)).collect()
                        }
                        Function::Interleave => {
                            reads[1].chunks(2).zip(&reads[0]).flat_map(|(old, &new)| [old[0], new]).collect()
                        }
                    }
                }
                Step::Slice { offset, result, .. } => {
                    values[*result] = reads[0][at(offset)..][..self.bytes(*result)].into()
                }
                Step::Update { offset, result, .. } => {
                    values[*result] = reads[0].clone();
                    values[*result][at(offset)..][..reads[1].len()].copy_from_slice(&reads[1]);
                }
                Step::Repeat { first, current, .. } => {
                    assign(values, current, first);
                    open.push((index, 0));
                }
                Step::End { next, results } => {
                    let (start, turns) = open.pop().unwrap();
                    let Step::Repeat { count, current, .. } = &self.model.steps[start] else {
                        unreachable!()
                    };
                    assign(values, if turns + 1 < *count { current } else { results }, next);
                    if turns + 1 < *count {
                        open.push((start, turns + 1));
                        index = start;
                    }
                }
            }
            index += 1;
        }
    }

    /// Adds three to each byte, and spoils the DTCM that it may.
    fn general_kernel(&self, id: LayerId, target: &Target) -> Kernel {
        let Step::Layer { operands, .. } = &self.model.steps[id.0 as usize] else { unreachable!() };
        let ([from, to, value, left], dtcm) = ([XReg::A0, XReg::A1, XReg::A2, XReg::T0], target.memory.dtcm);
        let address = |rd, binding| Inst::Load {
            op: LoadOp::Lw,
            rd,
            base: value,
            offset: table::binding_offset(binding) as i32,
        };
        let mut code: Vec<_> = Inst::li(value, dtcm.base as i32).collect();
        code.extend([address(from, 0), address(to, operands.len() - 1)]);
        code.extend(Inst::li(left, self.bytes(operands[0].before.unwrap()) as i32));
        code.extend([
            Inst::Load { op: LoadOp::Lbu, rd: value, base: from, offset: 0 },
            Inst::addi(value, value, 3),
            Inst::Store { op: StoreOp::Sb, src: value, base: to, offset: 0 },
        ]);
        code.extend([(from, 1), (to, 1), (left, -1)].map(|(it, by)| Inst::addi(it, it, by)));
        code.extend([
            Inst::Branch { condition: Condition::Ne, rs1: left, rs2: XReg::ZERO, offset: -24 },
            Inst::MPAUSE,
        ]);
        let code = Segment {
            address: 0,
            bytes: code.iter().flat_map(|it| it.encode().unwrap().to_le_bytes()).collect(),
        };
        let junk = Segment { address: dtcm.base + 16, bytes: vec![0xee; dtcm.size as usize - 16] };
        let [executable, name, layer] = Default::default();
        Kernel {
            executable,
            name,
            layer,
            id: Some(id),
            codegen: Codegen::General,
            entry: 0,
            segments: vec![code, junk],
            dtcm_used: 0,
            stack: 0..0,
        }
    }
}

/// One call, with the inputs and results in their rooms of a dirty arena.
fn call(image: &Image, inputs: &[Vec<u8>], state: &mut [u8]) -> Vec<Vec<u8>> {
    let [constants, base, state_base] = [0, 1, 2].map(|index| DDR.base + (index << 20));
    let room = |binding: &coralnpu_image::Binding| {
        binding.arena_offset.map(|it| it as usize..(it + binding.bytes) as usize)
    };
    let mut arena = vec![0x5a; image.arena_bytes as usize];
    image.bindings.iter().zip(inputs).for_each(|(it, bytes)| arena[room(it).unwrap()].copy_from_slice(bytes));
    let bindings = image.bindings.iter().map(|it| it.arena_offset.map_or(state_base, |offset| base + offset));
    let addresses: Vec<_> = [constants, base].into_iter().chain(bindings).collect();
    let mut external = External::new();
    external.map_read_only(constants, &image.constants).unwrap();
    external.map_writable(base, &mut arena).unwrap();
    external.map_writable(state_base, state).unwrap();
    let mut machine = Machine::new(image.memory.into(), image.board);
    for Turn { table, loads, kernel } in image.turns(&addresses) {
        table.iter().for_each(|(address, bytes)| machine.write_tcm(*address, bytes).unwrap());
        loads
            .iter()
            .flat_map(|it| &it.segments)
            .for_each(|it| machine.write_tcm(it.address, &it.bytes).unwrap());
        machine
            .run(&Run { entry: kernel.entry, stack: None, instruction_limit: 1 << 20 }, &mut external)
            .unwrap();
    }
    drop(external);
    image.bindings[inputs.len()..].iter().filter_map(room).map(|range| arena[range].to_vec()).collect()
}

fn check(seeds: std::ops::Range<u64>, target: &Target) {
    for seed in seeds {
        let mut drawing = Drawing::new(seed, target.features.zve32x);
        let general = |refused: &[(LayerId, _)]| {
            Ok::<_, Infallible>(refused.iter().map(|(id, _)| drawing.general_kernel(*id, target)).collect())
        };
        let Ok(coralnpu_codegen::Compiled { plan, program }) =
            coralnpu_codegen::compile(&drawing.model, target, general);
        program.to_bytes().unwrap();
        let known = |tensor: &Tensor| match &tensor.source {
            Source::Constant(bytes) => bytes.to_vec(),
            Source::Splat(splat) => splat.expand(tensor.bytes),
            _ => Vec::new(),
        };
        let mut values: Vec<_> = drawing.model.tensors.iter().map(known).collect();
        let Model { inputs, states, outputs, tensors, .. } = drawing.model.clone();
        let offsets = drawing.model.state_offsets();
        let mut state: Vec<u8> = (0..offsets[states.len()]).map(|_| drawing.rng.u8(..)).collect();
        for _ in 0..2 {
            let held = |state: &[u8], index: usize| {
                state[offsets[index]..][..tensors[states[index].current].bytes].to_vec()
            };
            (0..states.len()).for_each(|index| values[states[index].current] = held(&state, index));
            inputs
                .iter()
                .for_each(|&it| values[it] = (0..tensors[it].bytes).map(|_| drawing.rng.u8(..)).collect());
            let pick = |values: &[Vec<u8>], all: &[TensorId]| {
                all.iter().map(|&it| values[it].clone()).collect::<Vec<_>>()
            };
            let results = call(&program, &pick(&values, &inputs), &mut state);
            drawing.evaluate(&mut values);
            assert_eq!(results, pick(&values, &outputs), "seed {seed}\n{plan}");
            (0..states.len()).for_each(|index| {
                assert_eq!(held(&state, index), values[states[index].next], "seed {seed}\n{plan}")
            });
        }
    }
}

#[test]
fn random_models_compute_what_their_steps_say() {
    check(0..600, &Target::default());
}

#[test]
fn they_do_so_without_vectors_and_with_dma() {
    check(1000..1400, &Target { features: "+m".parse().unwrap(), ..Target::default() });
    check(2000..2100, &Target { fetches_by_dma: true, ..Target::default() });
}

#[test]
#[ignore = "a long sweep"]
fn many_more_do_so() {
    check(10_000..14_000, &Target::default());
}

#[test]
fn a_loop_loads_its_kernels_once_and_keeps_what_it_carries_in_dtcm() {
    let mut model = Model::default();
    let (rows, first) = (input(&mut model, 10 * 64), input(&mut model, 64));
    let [current, row, result] = [(); 3].map(|()| model.push(64, Source::Result));
    model.steps.push(Step::Repeat { count: 10, first: vec![first], current: vec![current] });
    model.steps.push(Step::Slice {
        source: rows,
        offset: Offset { start: 0, strides: vec![64] },
        result: row,
    });
    let less = step(
        &mut model,
        map(&[64], &[I8, I8], |body, it| body.op(SubI, it[0], it[1])),
        &[current, row],
        None,
    );
    let next = step(&mut model, plus(&[64], 3), &[less], None);
    model.steps.push(Step::End { next: vec![next], results: vec![result] });
    model.outputs = vec![step(&mut model, plus(&[64], 1), &[result], None)];

    let image = tuned(&model, &Target::default());
    let body = image
        .commands
        .iter()
        .skip_while(|it| **it != Command::Repeat(10))
        .take_while(|it| **it != Command::End);
    assert!(matches!(body.collect::<Vec<_>>()[..], [_, Command::Point(_), Command::Run(1), Command::Run(2)]));
    assert_eq!(image.arena_bytes, 11 * 64);
    assert_eq!(call(&image, &[vec![1; 640], vec![5; 64]], &mut []), [vec![26; 64]]);
}
