//! The forms in which a tensor waits for the operator that takes it.
//!
//! A quantised model spells each layer in floats, between `DequantizeLinear` and `QuantizeLinear`. Here those floats are
//! only described, so the next operator can work on the integers behind them. One that cannot calls [`Form::tensor`].

use std::rc::Rc;

use coralnpu_layers::convolution::Phases;
use coralnpu_layers::fixed::{Affine, tabulated};
use coralnpu_layers::{Builder, Dtype, Tensor};

#[derive(Clone)]
pub enum Form<'b> {
    Plain(Tensor<'b>),
    /// A function of one int8 tensor, by its 256 known results. A chain of such functions stays one table.
    Table {
        index: Tensor<'b>,
        entries: Tensor<'b>,
        /// The names of the nodes in that chain.
        layers: Vec<String>,
    },
    Scaled(Rc<Scaled<'b>>),
    /// Parts, one after another along a dimension.
    Joined(Vec<Form<'b>>, usize),
    /// The floats of a transposed convolution, not yet interleaved. What is done to each then stays in its kernel.
    Phased(Rc<Form<'b>>, Phases),
}

/// The floats `scale * (stored - zero)`, kept between two bounds.
#[derive(Clone)]
pub struct Scaled<'b> {
    pub stored: Form<'b>,
    /// Known f32, with no dimensions or as many as `stored`.
    pub scale: Tensor<'b>,
    /// Known i32, likewise.
    pub zero: Tensor<'b>,
    pub bounds: [f32; 2],
}

const UNBOUNDED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

impl<'b> Scaled<'b> {
    pub fn form(stored: Form<'b>, scale: Tensor<'b>, zero: Tensor<'b>) -> Form<'b> {
        let [scale, zero] =
            [scale, zero].map(|it| it.as_uniform().map_or(it, |all| it.builder().filled(&[], all)));
        Self { stored, scale, zero, bounds: UNBOUNDED }.into()
    }

    pub fn is_bounded(&self) -> bool {
        self.bounds != UNBOUNDED
    }

    pub fn is_uniform(&self) -> bool {
        self.scale.rank() + self.zero.rank() == 0
    }

    /// The quantisation of the whole tensor, if it has one.
    pub fn affine(&self) -> Option<Affine> {
        let (&[scale], &[zero_point]) = (&self.scale.floats()?[..], &self.zero.integers()?[..]) else {
            return None;
        };
        let is_plain = scale.is_normal() && scale > 0.0 && !self.is_bounded();
        is_plain.then(|| Affine { scale, zero_point, stored: self.stored.scalar() })
    }

    fn reals(&self, stored: Tensor<'b>) -> Tensor<'b> {
        stored.builder().map([stored, self.scale, self.zero], |[stored, scale, zero]| {
            ((stored.to(Dtype::I32) - zero).to(Dtype::F32) * scale).bound(self.bounds)
        })
    }
}

impl<'b> From<Scaled<'b>> for Form<'b> {
    fn from(scaled: Scaled<'b>) -> Self {
        Self::Scaled(Rc::new(scaled))
    }
}

impl<'b> Form<'b> {
    /// A tensor that it is made from. It has its shape, unless that is joined or phased.
    fn source(&self) -> Tensor<'b> {
        match self {
            Self::Plain(tensor) | Self::Table { index: tensor, .. } => *tensor,
            Self::Scaled(scaled) => scaled.stored.source(),
            Self::Joined(parts, _) => parts[0].source(),
            Self::Phased(blocks, _) => blocks.source(),
        }
    }

    pub fn builder(&self) -> &'b Builder {
        self.source().builder()
    }

    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Joined(parts, axis) => {
                let mut shape = parts[0].shape();
                shape[*axis] = parts.iter().map(|it| it.shape()[*axis]).sum();
                shape
            }
            Self::Phased(blocks, phases) => phases.shape(&blocks.shape()),
            _ => self.source().shape(),
        }
    }

    pub fn scalar(&self) -> Dtype {
        match self {
            Self::Plain(tensor) | Self::Table { entries: tensor, .. } => tensor.element(),
            Self::Scaled(_) | Self::Joined(..) | Self::Phased(..) => Dtype::F32,
        }
    }

    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Joined(..)) && self.source().is_known()
    }

    /// Writes it. IREE merges what is written twice.
    pub fn tensor(&self) -> Tensor<'b> {
        match self {
            Self::Plain(tensor) => *tensor,
            Self::Table { index, entries, layers } => {
                self.builder().for_layers(layers, || looked_up(*index, *entries))
            }
            Self::Scaled(scaled) => scaled.reals(scaled.stored.tensor()),
            Self::Phased(blocks, phases) => phases.interleaved(blocks.tensor()),
            Self::Joined(parts, axis) => {
                self.builder().concatenate(&parts.iter().map(Self::tensor).collect::<Vec<_>>(), *axis)
            }
        }
    }

    /// The index and the entries, if it is a function of one quantised tensor.
    pub fn as_table(&self) -> Option<[Tensor<'b>; 2]> {
        match self {
            &Self::Table { index, entries, .. } => Some([index, entries]),
            Self::Scaled(scaled) if scaled.is_uniform() && !self.is_known() => {
                let [index, entries] = match scaled.stored {
                    Self::Plain(index) if index.element() == Dtype::I8 => {
                        [index, self.builder().integers(&[256], Dtype::I8, &Vec::from_iter(-128..128))]
                    }
                    ref stored => stored.as_table()?,
                };
                Some([index, scaled.reals(entries)])
            }
            _ => None,
        }
    }

    /// Those that its table stands for.
    pub fn layers(&self) -> &[String] {
        match self {
            Self::Table { layers, .. } => layers,
            Self::Scaled(scaled) => scaled.stored.layers(),
            _ => &[],
        }
    }

    /// What `movement` makes of it, which only copies elements. It gets the narrowest that there are.
    pub fn moved<E>(&self, movement: impl FnOnce(Tensor<'b>) -> Result<Tensor<'b>, E>) -> Result<Self, E> {
        Ok(match self {
            Self::Scaled(scaled) if scaled.is_uniform() && scaled.stored.scalar().bits() < 32 => {
                Scaled { stored: Self::Plain(movement(scaled.stored.tensor())?), ..Scaled::clone(scaled) }
                    .into()
            }
            &Self::Table { index, entries, ref layers } if entries.is_float() => {
                Self::Table { index: movement(index)?, entries, layers: layers.clone() }
            }
            _ => Self::Plain(movement(self.tensor())?),
        })
    }
}

/// A requantisation to the same scale, with or without an activation, needs no table.
fn looked_up<'b>(index: Tensor<'b>, entries: Tensor<'b>) -> Tensor<'b> {
    let is_clamp =
        |all: &Vec<i64>| (-128..128).map(|it| it.max(all[0]).min(all[255])).eq(all.iter().copied());
    match entries.integers().filter(|all| entries.element() == Dtype::I8 && is_clamp(all)).as_deref() {
        Some([-128, .., 127]) => index,
        Some(&[low, .., high]) => index.map(|it| it.clamp([low, high])),
        _ => tabulated(index, |it| entries.at(&[it.to(Dtype::I32) + 128])),
    }
}
