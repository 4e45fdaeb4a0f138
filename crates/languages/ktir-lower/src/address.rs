//! Where the elements of a tile lie in their array.

use coralnpu_ktir::ir::{self, Dtype, Expr, Operator, Points, Subscript};
use coralnpu_ktir::tensor::Tensor;

use crate::builder::Ssa;
use crate::compute::MAX_TABLE;
use crate::value::{Label, Value, dimension, extents, strides, union, volume};
use crate::{Lowering, Result};

/// Terms further from zero are left to the general paths, so that no sum of them overflows.
const FAR: i64 = 1 << 32;

#[derive(Clone)]
pub struct View {
    pub array: usize,
    pub offset: Address,
    pub strides: Vec<Value>,
}

#[derive(Clone)]
pub struct Tile<'k> {
    pub op: &'k ir::Tile,
    /// The view of the data, then those of the indices.
    pub views: Vec<View>,
    pub captured: Vec<Value>,
}

/// An offset in elements, as a sum of terms.
#[derive(Clone, Default)]
pub struct Address {
    /// Those with a label in common are added up, if that makes no large table.
    pub tables: Vec<Value>,
    pub host: Option<Ssa>,
    pub tensors: Vec<Value>,
}

/// `start + Σ index · slope`
#[derive(Clone, PartialEq, Eq)]
pub struct Affine {
    pub start: i64,
    pub slopes: Vec<(Label, i64)>,
}

impl Address {
    pub fn labels(&self) -> Vec<Label> {
        union(self.tables.iter().chain(&self.tensors).map(|term| &term.labels[..]))
    }

    /// The least and the greatest sum that the tables can have.
    pub fn range(&self) -> (i64, i64) {
        let entries = self.tables.iter().filter_map(Value::as_table).map(|table| table.data.integers());
        entries.fold((0, 0), |(least, most), entries| {
            let [low, high] = [entries.iter().min(), entries.iter().max()]
                .map(|it| it.map_or(0, |it| *it.clamp(&-FAR, &FAR)));
            (least + low, most + high)
        })
    }

    /// The tables along `labels`, among which are their own, if they are that regular.
    pub fn affine(&self, labels: &[Label]) -> Option<Affine> {
        let mut affine = Affine { start: 0, slopes: labels.iter().map(|&label| (label, 0)).collect() };
        for table in &self.tables {
            let (start, slopes) = table
                .affine()
                .filter(|(start, slopes)| slopes.iter().chain([start]).all(|it| (-FAR..FAR).contains(it)))?;
            affine.start += start;
            for (label, slope) in table.labels.iter().zip(slopes) {
                affine.slopes.iter_mut().find(|it| it.0 == *label)?.1 += slope;
            }
        }
        Some(affine)
    }

    /// Calls `visit` with the number of each point of `labels` at which `mask` holds, and the tables' sum there.
    pub fn visit(&self, labels: &[Label], mask: &Value, mut visit: impl FnMut(usize, i64)) {
        let tables = self
            .tables
            .iter()
            .chain([mask])
            .filter_map(|it| Some((it.as_table()?.data.integers(), strides(&it.labels, labels))));
        let (tables, extents): (Vec<_>, _) = (tables.collect(), extents(labels));
        let (mut offsets, mut index) = (vec![0; tables.len()], vec![0; labels.len()]);
        for point in 0..volume(labels) {
            let mut entries =
                tables.iter().zip(&offsets).map(|((entries, _), &offset)| entries[offset as usize]);
            if entries.next_back() != Some(0) {
                visit(point, entries.fold(0, i64::wrapping_add));
            }
            for axis in (0..labels.len()).rev() {
                let step = if index[axis] + 1 < extents[axis] as i64 { 1 } else { -index[axis] };
                index[axis] += step;
                offsets
                    .iter_mut()
                    .zip(&tables)
                    .for_each(|(offset, (_, strides))| *offset += step * strides[axis]);
                if step == 1 {
                    break;
                }
            }
        }
    }
}

impl Lowering<'_> {
    /// Adds `index · stride`.
    pub fn advance(&mut self, address: &mut Address, index: &Value, stride: &Value) -> Result<()> {
        let mut term = self.op("arith.muli", &[index, stride])?;
        if term.as_table().is_some() {
            let joins = |term: &Value, it: &Value| {
                let shares =
                    it.labels.is_empty() || it.labels.iter().any(|label| term.labels.contains(label));
                shares && volume(&union([&it.labels[..], &term.labels])) <= MAX_TABLE
            };
            while let Some(other) = address.tables.iter().position(|it| joins(&term, it)) {
                term = self.op("arith.addi", &[&address.tables.remove(other), &term])?;
            }
            address.tables.extend((!term.is_zero()).then_some(term));
        } else if term.labels.is_empty() && (term.as_host().is_some() || self.axes.is_empty()) {
            let scalar = self.on_host(&term);
            address.host = Some(
                address
                    .host
                    .take()
                    .map_or(scalar.clone(), |sum| self.out.elementwise("arith.addi", &[&sum, &scalar])),
            );
        } else {
            address.tensors.push(term);
        }
        Ok(())
    }

    /// Adds `expr · stride`, keeping apart the terms that depend on different things.
    pub fn advance_by(
        &mut self,
        address: &mut Address,
        expr: &Expr,
        variables: &[Value],
        stride: &Value,
    ) -> Result<()> {
        if let Expr::Binary(Operator::Add, pair) = expr {
            return pair.iter().try_for_each(|term| self.advance_by(address, term, variables, stride));
        }
        let index = self.evaluate(expr, variables)?;
        self.advance(address, &index, stride)
    }

    fn evaluate(&mut self, expr: &Expr, variables: &[Value]) -> Result<Value> {
        let (operator, pair) = match expr {
            Expr::Constant(value) => return Ok(Value::index(*value)),
            Expr::Variable(index) => return Ok(variables[*index].clone()),
            Expr::Binary(operator, pair) => (operator, pair),
        };
        let (a, b) = (self.evaluate(&pair[0], variables)?, self.evaluate(&pair[1], variables)?);
        match operator {
            Operator::Add => self.op("arith.addi", &[&a, &b]),
            Operator::Multiply => self.op("arith.muli", &[&a, &b]),
            Operator::FloorDivide => self.op("arith.floordivsi", &[&a, &b]),
            Operator::CeilDivide => self.op("arith.ceildivsi", &[&a, &b]),
            Operator::Modulo => {
                let quotient = self.op("arith.floordivsi", &[&a, &b])?;
                let whole = self.op("arith.muli", &[&quotient, &b])?;
                self.op("arith.subi", &[&a, &whole])
            }
        }
    }

    /// The address of each element of a tile, and the shape by whose dimensions it is labelled.
    pub fn locate(&mut self, tile: &Tile) -> Result<(Address, Vec<usize>)> {
        let (mut variables, shape): (Vec<_>, _) = match &tile.op.points {
            Points::Box { corner, extents, nesting } => {
                let ramp = |variable: usize| {
                    let place = nesting.iter().position(|&it| it == variable).unwrap_or_default();
                    Value::ramp(dimension(place, extents[variable]), corner[variable], 1)
                };
                (
                    (0..corner.len()).map(ramp).collect(),
                    nesting.iter().map(|&variable| extents[variable]).collect(),
                )
            }
            Points::List(points) => {
                let column = |variable: usize| {
                    let table = Tensor::of_integers(
                        &[points.len()],
                        points.iter().map(|point| point[variable]).collect(),
                    );
                    Value::table(table, &[dimension(0, points.len())], Dtype::Index)
                };
                ((0..tile.op.set.dimensions).map(column).collect(), vec![points.len()])
            }
        };
        variables.extend_from_slice(&tile.captured);
        let (mut address, mut sources) = (tile.views[0].offset.clone(), tile.views[1..].iter());
        for (subscript, stride) in tile.op.subscripts.iter().zip(&tile.views[0].strides) {
            match subscript {
                Subscript::Direct(expr) => self.advance_by(&mut address, expr, &variables, stride)?,
                Subscript::Indirect(inner) => {
                    let source = sources.next().expect("each indirect subscript has a view");
                    let mut place = source.offset.clone();
                    for (expr, stride) in inner.iter().zip(&source.strides) {
                        self.advance_by(&mut place, expr, &variables, stride)?;
                    }
                    let index = self.load_index(source.array, &place)?;
                    self.advance(&mut address, &index, stride)?;
                }
            }
        }
        Ok((address, shape))
    }
}
