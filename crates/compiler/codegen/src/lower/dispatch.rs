//! Decides which values of a dispatch get a nest and a buffer, and which are fused into their user.

mod invariants;
mod periods;
mod pieces;
mod windows;

use rustc_hash::FxHashMap as HashMap;

use coralnpu_graph::{Binary, Dispatch, ScalarOp, Structured, ValueId, ValueOp};

use super::view::{Index, RESHAPING_SLICE, View, realign};
use super::{Contents, TOO_MANY_LOOPS};
use crate::error::Unsupported;
use crate::expr::{Access, Expr, Exprs, Memory, Node, Table};
use crate::flow::{Flow, Place};
use crate::loops::{MAX_LOOPS, PerLoop, SINGLE, UNIT_LOOP, moving, volume};
use crate::nest::{Nest, Output, Reduction};

/// Fewer adjacent elements are gathered as fast as they are loaded.
const LEAST_RUN: usize = 8;

/// A nest under construction.
pub struct Draft {
    pub exprs: Exprs,
    pub reduces: PerLoop<bool>,
    pub reduction: Option<Reduction>,
    /// Whether a reduction has been, or is being, fused in.
    pub has_reduction: bool,
    loops: usize,
}

impl Draft {
    pub fn add_loop(&mut self, extent: usize, reduces: bool) -> Result<Index, Unsupported> {
        if extent == 1 {
            return Ok(Index::default());
        }
        if self.loops == UNIT_LOOP {
            return Err(TOO_MANY_LOOPS);
        }
        self.exprs.extents[self.loops] = extent;
        self.reduces[self.loops] = reduces;
        self.loops += 1;
        Ok(Index::of_loop(self.loops - 1))
    }

    /// Whether no two points of the nest read the same element at `indices`.
    fn reads_once(&self, indices: &[Index]) -> bool {
        reads_once_over(0..self.loops, indices)
    }

    /// The same, for what is evaluated outside the reduction loops.
    fn reads_once_per_output(&self, indices: &[Index]) -> bool {
        reads_once_over((0..self.loops).filter(|&d| !self.reduces[d]), indices)
    }
}

fn reads_once_over(mut loops: impl Iterator<Item = usize>, indices: &[Index]) -> bool {
    let moves = |index: &Index| index.steps.iter().filter(|&&step| step != 0).count();
    indices.iter().all(|index| moves(index) <= 1)
        && loops.all(|d| indices.iter().any(|index| index.steps[d] != 0))
}

pub struct DispatchLowering<'a> {
    flow: &'a mut Flow,
    step: usize,
    pub dispatch: &'a Dispatch,
    bindings: Vec<Contents>,
    /// How many ops and stores use each value.
    users: Vec<usize>,
    stored: HashMap<ValueId, View>,
}

impl<'a> DispatchLowering<'a> {
    pub(super) fn new(
        flow: &'a mut Flow,
        step: usize,
        dispatch: &'a Dispatch,
        bindings: Vec<Contents>,
    ) -> Self {
        let mut users = vec![0; dispatch.values.len()];
        for value in &dispatch.values {
            match &value.op {
                ValueOp::Reshape(source) | ValueOp::Slice(source, _) => users[*source] += 1,
                ValueOp::Structured { op, .. } => {
                    op.inputs.iter().chain(&op.outputs).for_each(|operand| users[operand.value] += 1);
                }
                _ => {}
            }
        }
        dispatch.stores.iter().for_each(|store| users[store.value] += 1);
        Self { flow, step, dispatch, bindings, users, stored: HashMap::default() }
    }

    /// Adds the nest that writes `value` to `view`. If the view `lasts`, later nests read it there.
    pub fn store(&mut self, value: ValueId, view: View, lasts: bool) -> Result<(), Unsupported> {
        let Memory::Buffer(buffer) = view.memory else { return Err(Unsupported("a store to a constant")) };
        let mut draft = Draft {
            exprs: Exprs::new(SINGLE),
            reduces: [false; MAX_LOOPS],
            reduction: None,
            has_reduction: false,
            loops: 0,
        };
        let Dispatch { values, .. } = self.dispatch;
        let shape = values[value].ty.shape.iter();
        let indices = shape.map(|&size| draft.add_loop(size, false)).collect::<Result<Vec<_>, _>>()?;
        let result = match &values[value].op {
            ValueOp::Structured { op, result } if !self.stored.contains_key(&value) => {
                self.inline(&mut draft, op, *result, &indices)?
            }
            _ => self.read(&mut draft, value, &indices)?,
        };
        let Access { offset, strides, .. } = view.at(&indices);
        let Draft { exprs, reduces, reduction, .. } = draft;
        let output = Output { buffer, offset, strides };
        self.push(Nest {
            step: self.step,
            exprs,
            reduces,
            reduction,
            result,
            output,
            turns: None,
            bounds: Vec::new(),
        });
        if lasts {
            self.stored.entry(value).or_insert(view);
        }
        Ok(())
    }

    /// Adds `nest`, or the nests that do its work faster.
    fn push(&mut self, nest: Nest) {
        let (mut nest, edges) = periods::cut(&nest).unwrap_or((nest, Vec::new()));
        edges.into_iter().for_each(|edge| windows::push(self.flow, edge));
        invariants::hoist(self.flow, &mut nest);
        match pieces::by_weights(self.flow, &nest) {
            Some(pieces) => pieces.into_iter().for_each(|piece| self.flow.push(piece)),
            None => windows::push(self.flow, nest),
        }
    }

    /// The element of `value` at `indices`.
    pub fn read(
        &mut self,
        draft: &mut Draft,
        value: ValueId,
        indices: &[Index],
    ) -> Result<Expr, Unsupported> {
        let Dispatch { values, .. } = self.dispatch;
        let ty = &values[value].ty;
        let view = match &values[value].op {
            ValueOp::Splat(bits) => return Ok(draft.exprs.constant(ty.element, *bits as i64)),
            ValueOp::Undefined => return Ok(draft.exprs.constant(ty.element, 0)),
            ValueOp::Binding(binding) => match self.bindings[*binding] {
                Contents::Splat(splat) => return Ok(draft.exprs.constant(ty.element, splat.bits as i64)),
                Contents::Undefined => return Ok(draft.exprs.constant(ty.element, 0)),
                Contents::Stored(_) => self.dense(value)?,
            },
            ValueOp::Slice(source, slice) => {
                self.share(value, *source);
                let inner = realign(indices, &ty.shape, &slice.sizes).ok_or(RESHAPING_SLICE)?;
                let outer: Vec<Index> = (inner.iter().zip(&slice.offsets).zip(&slice.strides))
                    .map(|((index, &start), &step)| Index::combine(start as i64, [(&(step as i64), index)]))
                    .collect();
                return self.read(draft, *source, &outer);
            }
            ValueOp::Reshape(source) => match realign(indices, &ty.shape, &values[*source].ty.shape) {
                Some(same) => {
                    self.share(value, *source);
                    return self.read(draft, *source, &same);
                }
                None => self.dense(value)?,
            },
            _ if self.stored.contains_key(&value) => self.stored[&value].clone(),
            ValueOp::Structured { op, result } if self.is_worth_fusing(draft, value, op, indices) => {
                return self.inline(draft, op, *result, indices);
            }
            _ => self.dense(value)?,
        };
        self.load_from(draft, value, &view, indices)
    }

    /// The element of `value` at `indices`, always from memory.
    pub fn load(
        &mut self,
        draft: &mut Draft,
        value: ValueId,
        indices: &[Index],
    ) -> Result<Expr, Unsupported> {
        let view = self.dense(value)?;
        self.load_from(draft, value, &view, indices)
    }

    fn load_from(
        &mut self,
        draft: &mut Draft,
        value: ValueId,
        view: &View,
        indices: &[Index],
    ) -> Result<Expr, Unsupported> {
        let ty = &self.dispatch.values[value].ty;
        // Packing a constant that a window slides over would repeat each element for every position.
        let access = view.at(indices);
        let is_reread = volume(&moving(&draft.exprs.extents, &access.strides)) > ty.elements();
        let access = if is_reread && matches!(view.memory, Memory::Table(_)) {
            self.buffered(value)?.at(indices)
        } else {
            access
        };
        Ok(draft.exprs.load(ty.element, access))
    }

    /// The `terms` of a gather's offset beside its `walk`. If they are computed at run time and stay the same along a
    /// run of elements, a nest of their own adds them up, so that each run is one load from a stored offset.
    pub fn with_run_starts_stored(&mut self, draft: &mut Draft, walk: &Index, terms: Vec<Expr>) -> Vec<Expr> {
        let exprs = &mut draft.exprs;
        let (mut known, computed): (Vec<_>, Vec<_>) = terms.iter().partition(|&&it| exprs.is_known(it));
        let Some(sum) = computed.into_iter().reduce(|a, b| exprs.binary(Binary::AddI, a, b)) else {
            return terms;
        };
        let (span, run) = (exprs.variation(sum), exprs.run(&walk.steps));
        let needs_total =
            exprs.reachable([sum]).into_iter().any(|it| matches!(exprs.node(it), Node::Accumulator(_)));
        if needs_total || volume(&run) < LEAST_RUN || (0..MAX_LOOPS).any(|d| span[d] > 1 && run[d] > 1) {
            return terms;
        }
        known.push(invariants::stored(self.flow, self.step, exprs, sum));
        known
    }

    /// Before `source` is read through `view`: if the view has several users, so has what it shows.
    fn share(&mut self, view: ValueId, source: ValueId) {
        self.users[source] = self.users[source].max(self.users[view]);
    }

    /// A value is fused into its user unless that would compute it more than once.
    fn is_worth_fusing(&self, draft: &Draft, value: ValueId, op: &Structured, indices: &[Index]) -> bool {
        let sole_use = self.users[value] == 1;
        if op.loops.iter().any(|it| it.reduces) {
            return sole_use && !draft.has_reduction && draft.reads_once(indices);
        }
        let is_free =
            |op: &ScalarOp| matches!(op, ScalarOp::Argument(_) | ScalarOp::Constant(_) | ScalarOp::Cast(..));
        let in_term =
            indices.iter().any(|index| (0..MAX_LOOPS).any(|d| draft.reduces[d] && index.steps[d] != 0));
        let once = if in_term { draft.reads_once(indices) } else { draft.reads_once_per_output(indices) };
        let only_converts = op.body.scalars.iter().all(|scalar| is_free(&scalar.op))
            && op
                .inputs
                .iter()
                .all(|input| !matches!(self.dispatch.values[input.value].op, ValueOp::Structured { .. }));
        (sole_use && once) || only_converts
    }

    /// `value` in memory, row-major and without gaps; computes it there if need be.
    pub fn dense(&mut self, value: ValueId) -> Result<View, Unsupported> {
        let Dispatch { values, .. } = self.dispatch;
        let ty = &values[value].ty;
        let existing = match &values[value].op {
            ValueOp::Constant(bytes) => Some(Memory::Table(Table::new(bytes.clone()))),
            ValueOp::Reshape(source) => Some(self.dense(*source)?.memory),
            ValueOp::Binding(binding) => match &self.bindings[*binding] {
                Contents::Stored(memory) => Some(memory.clone()),
                _ => None,
            },
            _ => (self.stored.get(&value))
                .filter(|view| {
                    view.offset == 0 && view.strides == View::dense(view.memory.clone(), ty).strides
                })
                .map(|view| view.memory.clone()),
        };
        existing.map_or_else(|| self.buffered(value), |memory| Ok(View::dense(memory, ty)))
    }

    /// Computes `value` into a new buffer.
    fn buffered(&mut self, value: ValueId) -> Result<View, Unsupported> {
        let ty = &self.dispatch.values[value].ty;
        let view = View::dense(Memory::Buffer(self.flow.buffer(ty.bytes(), Place::Free)), ty);
        self.store(value, view.clone(), true)?;
        Ok(view)
    }
}
