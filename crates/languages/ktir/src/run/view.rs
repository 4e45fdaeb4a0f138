//! Views at run time, and where the elements of a tile lie in them.

use std::sync::Arc;

use crate::ir::{self, Dtype, Slice, Space, Subscript, Tile, Type, resolve};

#[derive(Clone)]
pub struct Strided {
    pub space: Space,
    pub element: Dtype,
    /// In elements, as are the strides.
    pub pointer: i64,
    pub strides: Vec<i64>,
    /// Its `coordinate_set` and the values of the symbols, which only a distributed view reads.
    coordinates: Option<(ir::IntegerSet, Vec<i64>)>,
}

/// A view, and the first and the last coordinate that it holds in each dimension.
pub struct Partition {
    pub view: Strided,
    bounds: Option<Vec<(i64, i64)>>,
}

/// One partition with no bounds, or those of a distributed view.
#[derive(Clone)]
pub struct View(pub Arc<[Partition]>);

/// Elements that follow each other in a tile and in memory.
#[derive(Clone, Copy)]
pub struct Run {
    pub in_tile: usize,
    pub pointer: i64,
    pub length: usize,
}

pub fn dot(start: i64, terms: impl IntoIterator<Item = i64>, strides: &[i64]) -> i64 {
    terms
        .into_iter()
        .zip(strides)
        .fold(start, |sum, (term, stride)| sum.wrapping_add(term.wrapping_mul(*stride)))
}

impl View {
    fn whole(view: Strided) -> Self {
        Self(Arc::new([Partition { view, bounds: None }]))
    }

    /// `operands` are the pointer, the dynamic sizes and the dynamic strides.
    pub fn new(op: &ir::View, element: Dtype, operands: &[i64]) -> Self {
        let (sizes, strides) = operands[1..].split_at(op.sizes.iter().filter(|size| size.is_none()).count());
        let strides = resolve(&op.strides, |stride| stride, &mut strides.iter().copied());
        let coordinates = op.coordinates.clone().map(|set| (set, sizes.to_vec()));
        Self::whole(Strided { space: op.space, element, pointer: operands[0], strides, coordinates })
    }

    pub fn is_distributed(&self) -> bool {
        self.0[0].bounds.is_some()
    }

    pub fn plain(&self) -> Result<&Strided, String> {
        if self.is_distributed() {
            Err("cannot take a distributed view here".into())
        } else {
            Ok(&self.0[0].view)
        }
    }

    pub fn subview(&self, slice: &Slice, ty: &Type, operands: &[i64]) -> Result<Self, String> {
        let (source, [offsets, _, steps]) = (self.plain()?, slice.resolve(|it| it, operands.iter().copied()));
        let kept = slice.kept(ty).unwrap_or_default().into_iter();
        let strides = kept.map(|axis| source.strides[axis].wrapping_mul(steps[axis])).collect();
        let pointer = dot(source.pointer, offsets, &source.strides);
        Ok(Self::whole(Strided {
            space: source.space,
            element: source.element,
            pointer,
            strides,
            coordinates: None,
        }))
    }

    pub fn distributed(parts: &[&Self]) -> Result<Self, String> {
        let partition = |(index, part): (usize, &&Self)| {
            let view = part.plain()?.clone();
            let bounds =
                view.coordinates.as_ref().map(|(set, symbols)| set.bounds(symbols)).filter(|it| it.is_box);
            let bounds =
                bounds.and_then(|it| it.ranges.into_iter().map(|(first, last)| first.zip(last)).collect());
            if bounds.is_none() {
                return Err(format!("needs a box as the coordinate_set of partition {index}"));
            }
            Ok(Partition { view, bounds })
        };
        parts.iter().enumerate().map(partition).collect::<Result<_, _>>().map(Self)
    }
}

impl Partition {
    /// Adds what it holds of the row `coordinates + t · slopes` for `t` below `length`.
    fn add_row(
        &self,
        runs: &mut Vec<Run>,
        in_tile: usize,
        coordinates: &[i64],
        slopes: &[i64],
        length: usize,
    ) {
        let (Strided { pointer, strides, .. }, mut inside) = (&self.view, 0..length as i64);
        let mut start = dot(*pointer, coordinates.iter().copied(), strides);
        for (axis, &(first, last)) in self.bounds.iter().flatten().enumerate() {
            let at = coordinates[axis];
            start = start.wrapping_sub(first.wrapping_mul(strides[axis]));
            if slopes[axis] == 1 {
                let end = last.saturating_sub(at).saturating_add(1);
                inside = inside.start.max(first.saturating_sub(at))..inside.end.min(end);
            } else if !(first..=last).contains(&at) {
                return;
            }
        }
        let step = dot(0, slopes.iter().copied(), strides);
        let mut push = |t: i64, length| {
            let run = Run {
                in_tile: in_tile + t as usize,
                pointer: start.wrapping_add(t.wrapping_mul(step)),
                length,
            };
            match runs.last_mut() {
                Some(last)
                    if (last.in_tile + last.length, last.pointer.wrapping_add(last.length as i64))
                        == (run.in_tile, run.pointer) =>
                {
                    last.length += length;
                }
                _ => runs.push(run),
            }
        };
        if step == 1 && !inside.is_empty() {
            push(inside.start, (inside.end - inside.start) as usize);
        } else {
            inside.for_each(|t| push(t, 1));
        }
    }
}

/// A tile with the values of its operands.
pub struct BoundTile<'k> {
    pub op: &'k Tile,
    /// The view of the data, then those of the indices.
    pub views: Vec<View>,
    pub captured: Vec<i64>,
}

impl BoundTile<'_> {
    fn variables(&self) -> Vec<i64> {
        [&vec![0; self.op.set.dimensions], &self.captured[..]].concat()
    }

    /// How each subscript grows along a row of the tile, if rows can be taken whole.
    fn row_slopes(&self) -> Option<Vec<i64>> {
        let (variable, _) = self.op.points.row()?;
        let slope = |subscript: &Subscript| match subscript {
            Subscript::Direct(expr) => {
                expr.slope(variable).filter(|it| matches!(it, 0 | 1) || !self.views[0].is_distributed())
            }
            Subscript::Indirect(inner) => inner.iter().all(|expr| !expr.uses(variable)).then_some(0),
        };
        self.op.subscripts.iter().map(slope).collect()
    }

    /// For each indirect subscript, the address of its index at each row or point.
    pub fn index_pointers(&self) -> Result<Vec<Vec<i64>>, String> {
        let pointers = |(inner, view): (&[ir::Expr], &View)| {
            let (view, mut pointers) = (view.plain()?, Vec::new());
            self.op.points.visit(&mut self.variables(), self.row_slopes().is_some(), |point| {
                pointers.push(dot(
                    view.pointer,
                    inner.iter().map(|expr| expr.evaluate(point)),
                    &view.strides,
                ));
            });
            Ok(pointers)
        };
        self.op.index_reads().zip(&self.views[1..]).map(pointers).collect()
    }

    /// The runs in each partition. `indices` holds what was read at [`Self::index_pointers`].
    pub fn runs(&self, indices: &[Vec<i64>]) -> Vec<Vec<Run>> {
        let (subscripts, partitions) = (&self.op.subscripts, &self.views[0].0);
        let row = self.row_slopes().zip(self.op.points.row());
        let by_rows = row.is_some();
        let (slopes, (_, length)) = row.unwrap_or((vec![0; subscripts.len()], (0, 1)));
        let (mut runs, mut coordinates, mut rows) = (vec![Vec::new(); partitions.len()], slopes.clone(), 0);
        self.op.points.visit(&mut self.variables(), by_rows, |point| {
            let mut indices = indices.iter();
            for (coordinate, subscript) in coordinates.iter_mut().zip(subscripts) {
                *coordinate = match subscript {
                    Subscript::Direct(expr) => expr.evaluate(point),
                    Subscript::Indirect(_) => indices.next().expect("each has its indices")[rows],
                };
            }
            for (partition, runs) in partitions.iter().zip(&mut runs) {
                partition.add_row(runs, rows * length, &coordinates, &slopes, length);
            }
            rows += 1;
        });
        runs
    }
}
