//! The `tensor` ops.

use super::{Parsed, Reader};
use crate::Result;
use crate::ir::{Kind, Mixed, Slice, Type, ValueId};

pub fn empty(r: &mut Reader) -> Result<Parsed> {
    let sizes = r.list("()", Reader::index_operand)?;
    let ty = r.colon_tensor_type()?;
    r.check(sizes.is_empty(), || "of a static shape takes no sizes")?;
    r.emit(Kind::Empty, Vec::new(), vec![ty])
}

pub fn splat(r: &mut Reader) -> Result<Parsed> {
    let (scalar, ty) = (r.operand()?, r.colon_tensor_type()?);
    r.require_type(r.at, scalar, &Type::Scalar(ty.element()))?;
    r.emit(Kind::Splat, vec![scalar], vec![ty])
}

pub fn from_elements(r: &mut Reader) -> Result<Parsed> {
    let (scalars, ty) = (r.commas(Reader::operand)?, r.colon_tensor_type()?);
    scalars.iter().try_for_each(|&scalar| r.require_type(r.at, scalar, &Type::Scalar(ty.element())))?;
    r.check(scalars.len() == ty.elements(), || format!("has {} elements for a {ty}", scalars.len()))?;
    r.emit(Kind::FromElements, scalars, vec![ty])
}

/// `%t[%i, %j] : T`
fn element_of_tensor(r: &mut Reader) -> Result<Vec<ValueId>> {
    let (tensor, indices) = (r.operand()?, r.list("[]", Reader::index_operand)?);
    r.colon_types(&[tensor])?;
    let ty = r.ty(tensor);
    r.check(ty.is_tensor() && ty.rank() == indices.len(), || {
        format!("has {} indices for a {ty}", indices.len())
    })?;
    Ok([vec![tensor], indices].concat())
}

pub fn extract(r: &mut Reader) -> Result<Parsed> {
    let operands = element_of_tensor(r)?;
    let ty = Type::Scalar(r.ty(operands[0]).element());
    r.emit(Kind::Extract, operands, vec![ty])
}

pub fn insert(r: &mut Reader) -> Result<Parsed> {
    let (scalar, (), operands) = (r.operand()?, r.expect_word("into")?, element_of_tensor(r)?);
    let ty = r.ty(operands[0]).clone();
    r.require_type(r.at, scalar, &Type::Scalar(ty.element()))?;
    r.emit(Kind::Insert, [vec![scalar], operands].concat(), vec![ty])
}

pub fn extract_slice(r: &mut Reader) -> Result<Parsed> {
    let mut operands = vec![r.operand()?];
    let slice = r.slice(&mut operands)?;
    r.colon_types(&operands[..1])?;
    let ty = r.expect_word("to").and_then(|()| r.tensor_type())?;
    check_slice(r, &slice, r.ty(operands[0]), &ty)?;
    r.emit(Kind::ExtractSlice(slice), operands, vec![ty])
}

pub fn insert_slice(r: &mut Reader) -> Result<Parsed> {
    let (slice, operands) = insertion(r)?;
    let ty = r.ty(operands[1]).clone();
    r.emit(Kind::InsertSlice { slice, in_place: false }, operands, vec![ty])
}

/// `%part into %whole[...] [...] [...] : P into W`
pub(super) fn insertion(r: &mut Reader) -> Result<(Slice, Vec<ValueId>)> {
    let (part, (), whole) = (r.operand()?, r.expect_word("into")?, r.operand()?);
    let mut operands = vec![part, whole];
    let slice = r.slice(&mut operands)?;
    r.colon_types(&[part])?;
    r.expect_word("into").and_then(|()| r.types_of(&[whole]))?;
    check_slice(r, &slice, r.ty(whole), r.ty(part)).map(|()| (slice, operands))
}

fn check_slice(r: &Reader, slice: &Slice, whole: &Type, part: &Type) -> Result<()> {
    if slice.sizes.contains(&None) {
        return Err(r.at.unsupported("a slice of a tensor with a dynamic size"));
    }
    let sizes = slice.sizes.iter().flatten().filter(|&&size| size != 1);
    let has_shape =
        sizes.copied().eq(part.shape().iter().filter(|&&size| size != 1).map(|&size| size as i64));
    let is_alike = whole.is_tensor() && part.is_tensor() && whole.element() == part.element();
    r.check(
        is_alike && has_shape && slice.sizes.len() == whole.rank() && part.rank() <= whole.rank(),
        || format!("has sizes that do not make a {part} of a {whole}"),
    )?;
    for (axis, &extent) in whole.shape().iter().enumerate() {
        let (first, size) = (i128::from(slice.offsets[axis].unwrap_or(0)), slice.sizes[axis].unwrap_or(1));
        let last = first + i128::from(size - 1) * i128::from(slice.strides[axis].unwrap_or(0));
        let may_fit =
            slice.offsets[axis].is_none() || [first, last].iter().all(|it| (0..extent as i128).contains(it));
        r.check(may_fit && size as usize <= extent, || format!("runs outside dimension {axis} of {whole}"))?;
    }
    Ok(())
}

pub fn expand_shape(r: &mut Reader) -> Result<Parsed> {
    regroup(r, true)
}

pub fn collapse_shape(r: &mut Reader) -> Result<Parsed> {
    regroup(r, false)
}

fn regroup(r: &mut Reader, expands: bool) -> Result<Parsed> {
    let (source, groups) = (r.operand()?, r.list("[]", |r| r.list("[]", |r| r.count()))?);
    let stated = if expands && r.eat_word("output_shape") { r.mixed(&mut Vec::new())? } else { Vec::new() };
    r.colon_types(&[source])?;
    let ty = r.expect_word("into").and_then(|()| r.tensor_type())?;
    let (fine, coarse) = if expands { (&ty, r.ty(source)) } else { (r.ty(source), &ty) };
    let extent = |group: &Vec<usize>| group.iter().map(|&axis| fine.shape()[axis]).product::<usize>();
    let is_partition = groups.is_empty() || groups.iter().flatten().copied().eq(0..fine.rank());
    let is_stated =
        stated.iter().zip(ty.shape()).all(|(stated, &it)| stated.is_none_or(|size| size == it as i64));
    r.check(
        is_partition && is_stated && groups.iter().map(extent).eq(coarse.shape().iter().copied()),
        || format!("has groups that do not make a {ty} of a {}", r.ty(source)),
    )?;
    reshaped(r, vec![source], ty)
}

pub fn reshape(r: &mut Reader) -> Result<Parsed> {
    let (source, (), shape, ()) = (r.operand()?, r.expect("(")?, r.operand()?, r.expect(")")?);
    r.skip_attributes()?;
    r.expect(":").and_then(|()| r.expect("(")).and_then(|()| r.types_of(&[source, shape]))?;
    let ty = r.expect(")").and_then(|()| r.expect("->")).and_then(|()| r.tensor_type())?;
    reshaped(r, vec![source, shape], ty)
}

fn reshaped(r: &mut Reader, operands: Vec<ValueId>, ty: Type) -> Result<Parsed> {
    let source = r.ty(operands[0]);
    r.check(
        source.is_tensor() && (source.elements(), source.element()) == (ty.elements(), ty.element()),
        || format!("cannot make a {ty} of a {source}"),
    )?;
    r.emit(Kind::Reshape, operands, vec![ty])
}

impl Reader<'_> {
    fn colon_tensor_type(&mut self) -> Result<Type> {
        self.colon_types(&[]).and_then(|()| self.tensor_type())
    }

    /// `[4, %n]`. Its values join `operands`.
    pub(super) fn mixed(&mut self, operands: &mut Vec<ValueId>) -> Result<Mixed> {
        self.list("[]", |r| r.mixed_entry(operands))
    }

    pub(super) fn mixed_entry(&mut self, operands: &mut Vec<ValueId>) -> Result<Option<i64>> {
        if !self.sees("%") {
            return self.integer().map(Some);
        }
        operands.push(self.index_operand()?);
        Ok(None)
    }

    pub(super) fn slice(&mut self, operands: &mut Vec<ValueId>) -> Result<Slice> {
        let (offsets, sizes, strides) = (self.mixed(operands)?, self.mixed(operands)?, self.mixed(operands)?);
        self.check(
            offsets.len() == sizes.len() && sizes.len() == strides.len(),
            || "needs as many offsets as sizes and strides",
        )?;
        Ok(Slice { offsets, sizes, strides })
    }
}
