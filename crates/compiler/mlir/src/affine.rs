//! Affine maps and their expressions.

use crate::support::handle;
use crate::{Attribute, Context, sys};

handle!(
    /// A map from loop indices and symbols to a list of expressions.
    AffineMap,
    sys::MlirAffineMap
);

handle!(
    /// One result of an [`AffineMap`], or a part of one.
    AffineExpr,
    sys::MlirAffineExpr
);

/// The outermost node of an expression.
#[derive(Clone, Copy)]
pub enum AffineKind<'m> {
    Dimension(usize),
    Symbol(usize),
    Constant(i64),
    Add(AffineExpr<'m>, AffineExpr<'m>),
    Mul(AffineExpr<'m>, AffineExpr<'m>),
    /// `floordiv`, `ceildiv` or `mod`.
    Division,
}

impl<'m> Context<'m> {
    pub fn identity_map(self, rank: usize) -> AffineMap<'m> {
        // SAFETY: the context is live.
        AffineMap::wrap(unsafe { sys::mlirAffineMapMultiDimIdentityGet(self.raw, rank as isize) })
    }
}

impl<'m> AffineMap<'m> {
    pub fn to_attribute(self) -> Attribute<'m> {
        // SAFETY: the map is live.
        Attribute::wrap(unsafe { sys::mlirAffineMapAttrGet(self.raw) })
    }

    pub fn dimensions(self) -> usize {
        // SAFETY: the map is live.
        unsafe { sys::mlirAffineMapGetNumDims(self.raw) as usize }
    }

    pub fn results(self) -> Vec<AffineExpr<'m>> {
        // SAFETY: the map is live, and each position is below the count.
        unsafe {
            let count = sys::mlirAffineMapGetNumResults(self.raw);
            (0..count).map(|i| AffineExpr::wrap(sys::mlirAffineMapGetResult(self.raw, i))).collect()
        }
    }

    /// Whether any result depends on the dimension.
    pub fn uses(self, dimension: usize) -> bool {
        // SAFETY: the expressions are live, and any position may be asked about.
        let uses =
            |expr: &AffineExpr| unsafe { sys::mlirAffineExprIsFunctionOfDim(expr.raw, dimension as isize) };
        self.results().iter().any(uses)
    }
}

impl<'m> AffineExpr<'m> {
    pub fn kind(self) -> AffineKind<'m> {
        // SAFETY: the expression is live, and each getter follows the test for its kind.
        unsafe {
            let left = || Self::wrap(sys::mlirAffineBinaryOpExprGetLHS(self.raw));
            let right = || Self::wrap(sys::mlirAffineBinaryOpExprGetRHS(self.raw));
            if sys::mlirAffineExprIsADim(self.raw) {
                AffineKind::Dimension(sys::mlirAffineDimExprGetPosition(self.raw) as usize)
            } else if sys::mlirAffineExprIsASymbol(self.raw) {
                AffineKind::Symbol(sys::mlirAffineSymbolExprGetPosition(self.raw) as usize)
            } else if sys::mlirAffineExprIsAConstant(self.raw) {
                AffineKind::Constant(sys::mlirAffineConstantExprGetValue(self.raw))
            } else if sys::mlirAffineExprIsAAdd(self.raw) {
                AffineKind::Add(left(), right())
            } else if sys::mlirAffineExprIsAMul(self.raw) {
                AffineKind::Mul(left(), right())
            } else {
                AffineKind::Division
            }
        }
    }
}
