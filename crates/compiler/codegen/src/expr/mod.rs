//! Scalar expressions over a nest's loops, shared, folded and bounded as they are built.

mod fold;
mod offset;
mod range;
mod simplify;
mod table;

use rustc_hash::FxHashMap as HashMap;

use coralnpu_graph::{Binary, Cast, Element, FloatPredicate, IntPredicate, Unary};

pub use fold::wrap;
pub use range::Range;
pub use table::Table;

use crate::loops::{Extents, MAX_LOOPS, Strides, dense_strides, per_loop, spread};
use crate::nest::BufferId;

/// A node of an [`Exprs`]. Operands are always numbered below their users.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Expr(u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    Buffer(BufferId),
    Table(Table),
}

/// The element at `offset + Σ strides[d] · loop[d]` bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub memory: Memory,
    pub offset: i64,
    pub strides: Strides,
}

impl Access {
    /// A new table with `values` at the points of `span`, in row-major order.
    pub fn of_values(element: Element, span: &Extents, values: &[i64]) -> Self {
        Self {
            memory: Memory::Table(Table::of_values(element, values)),
            offset: 0,
            strides: dense_strides(span, element.bytes()),
        }
    }

    /// A new table over `span`, which at each step of loop `d` has what this table has at the step that `pick` gives.
    pub fn picked(&self, element: Element, span: &Extents, d: usize, pick: impl Fn(usize) -> usize) -> Self {
        let Memory::Table(table) = &self.memory else { return self.clone() };
        let step = |e: usize, step: usize| (if e == d { pick(step) } else { step }) as i64 * self.strides[e];
        let all = (0..MAX_LOOPS)
            .fold(vec![self.offset], |outer, e| spread(outer, (0..span[e]).map(|it| step(e, it))));
        Self::of_values(
            element,
            span,
            &all.into_iter().map(|offset| table.read(element, offset)).collect::<Vec<_>>(),
        )
    }
}

/// Fixed-point operations on `i32` that stand in for 64-bit arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fixed {
    /// `(a · b) >> 32`.
    MulHigh,
    /// The same for unsigned operands.
    MulHighUnsigned,
    /// `(a · b + 2³⁰) >> 31`, saturated.
    MulRound,
    /// `a >> b`, with halves rounded up.
    ShiftRound,
    /// `a >> b`, with halves rounded away from zero. Needs `b ≥ 1` and `a > i32::MIN`.
    ShiftRoundAway,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The value's bits, sign-extended; so a true `i1` is -1.
    Const(i64),
    Load(Access),
    /// The element at a byte offset that is known only at run time.
    Gather {
        memory: Memory,
        offset: Expr,
    },
    /// The result of the nest's reduction, with its bounds.
    Accumulator(Range),
    /// The value of a table, which is not folded into what uses it.
    Kept(Expr),
    Cast(Cast, Expr),
    Unary(Unary, Expr),
    Binary(Binary, Expr, Expr),
    /// `a · b + c`, rounded once.
    Fma(Expr, Expr, Expr),
    Fixed(Fixed, Expr, Expr),
    CmpI(IntPredicate, Expr, Expr),
    CmpF(FloatPredicate, Expr, Expr),
    Select(Expr, Expr, Expr),
}

impl Node {
    pub fn operands(&self) -> Vec<Expr> {
        let mut operands = Vec::new();
        self.with_operands(|operand| {
            operands.push(operand);
            operand
        });
        operands
    }

    pub fn with_operands(&self, mut change: impl FnMut(Expr) -> Expr) -> Self {
        match *self {
            Self::Const(_) | Self::Load(_) | Self::Accumulator(_) => self.clone(),
            Self::Gather { ref memory, offset } => {
                Self::Gather { memory: memory.clone(), offset: change(offset) }
            }
            Self::Kept(a) => Self::Kept(change(a)),
            Self::Cast(op, a) => Self::Cast(op, change(a)),
            Self::Unary(op, a) => Self::Unary(op, change(a)),
            Self::Binary(op, a, b) => Self::Binary(op, change(a), change(b)),
            Self::Fma(a, b, c) => Self::Fma(change(a), change(b), change(c)),
            Self::Fixed(op, a, b) => Self::Fixed(op, change(a), change(b)),
            Self::CmpI(op, a, b) => Self::CmpI(op, change(a), change(b)),
            Self::CmpF(op, a, b) => Self::CmpF(op, change(a), change(b)),
            Self::Select(c, a, b) => Self::Select(change(c), change(a), change(b)),
        }
    }
}

#[derive(Clone, Debug)]
struct Entry {
    element: Element,
    node: Node,
    range: Range,
}

/// The expressions of one nest. Equal expressions are one [`Expr`].
#[derive(Clone, Debug)]
pub struct Exprs {
    pub extents: Extents,
    entries: Vec<Entry>,
    known: HashMap<(Element, Node), Expr>,
}

impl Exprs {
    pub fn new(extents: Extents) -> Self {
        Self { extents, entries: Vec::new(), known: HashMap::default() }
    }

    pub fn node(&self, expr: Expr) -> &Node {
        &self.entries[expr.0 as usize].node
    }

    pub fn element(&self, expr: Expr) -> Element {
        self.entries[expr.0 as usize].element
    }

    /// Bounds on an integer's signed value.
    pub fn range(&self, expr: Expr) -> Range {
        self.entries[expr.0 as usize].range
    }

    pub fn access(&self, expr: Expr) -> Option<&Access> {
        match self.node(expr) {
            Node::Load(access) => Some(access),
            _ => None,
        }
    }

    pub fn as_const(&self, expr: Expr) -> Option<i64> {
        match *self.node(expr) {
            Node::Const(value) => Some(value),
            _ => None,
        }
    }

    /// The operands of `expr`, if it is an `op`.
    pub fn as_binary(&self, op: Binary, expr: Expr) -> Option<(Expr, Expr)> {
        match *self.node(expr) {
            Node::Binary(found, a, b) if found == op => Some((a, b)),
            _ => None,
        }
    }

    /// Whether its value at every point is known at compile time.
    pub fn is_known(&self, expr: Expr) -> bool {
        matches!(self.node(expr), Node::Const(_) | Node::Load(Access { memory: Memory::Table(_), .. }))
    }

    /// The simplest expression that equals `node`.
    pub fn make(&mut self, element: Element, node: Node) -> Expr {
        let key = (element, node);
        if let Some(&expr) = self.known.get(&key) {
            return expr;
        }
        let node = &key.1;
        let expr = self.fold(element, node).or_else(|| self.simplify(element, node)).unwrap_or_else(|| {
            let range = self.bound(element, node);
            if range.low == range.high && !matches!(node, Node::Const(_) | Node::Accumulator(_)) {
                return self.constant(element, range.low);
            }
            self.entries.push(Entry { element, node: node.clone(), range });
            Expr(self.entries.len() as u32 - 1)
        });
        self.known.insert(key, expr);
        expr
    }

    pub fn constant(&mut self, element: Element, bits: i64) -> Expr {
        self.make(element, Node::Const(wrap(bits, element)))
    }

    pub fn load(&mut self, element: Element, access: Access) -> Expr {
        let strides = per_loop(|d| if self.extents[d] > 1 { access.strides[d] } else { 0 });
        self.make(element, Node::Load(Access { strides, ..access }))
    }

    /// `a`, which is no longer known if it was a table.
    pub fn keep(&mut self, a: Expr) -> Expr {
        self.make(self.element(a), Node::Kept(a))
    }

    pub fn cast(&mut self, op: Cast, to: Element, a: Expr) -> Expr {
        self.make(to, Node::Cast(op, a))
    }

    pub fn unary(&mut self, op: Unary, a: Expr) -> Expr {
        self.make(self.element(a), Node::Unary(op, a))
    }

    pub fn binary(&mut self, op: Binary, a: Expr, b: Expr) -> Expr {
        self.make(self.element(a), Node::Binary(op, a, b))
    }

    /// `a op b` for a constant `b`.
    pub fn with(&mut self, op: Binary, a: Expr, b: i64) -> Expr {
        let b = self.constant(self.element(a), b);
        self.binary(op, a, b)
    }

    pub fn fixed(&mut self, op: Fixed, a: Expr, b: Expr) -> Expr {
        self.make(Element::I32, Node::Fixed(op, a, b))
    }

    pub fn compare(&mut self, predicate: IntPredicate, a: Expr, b: Expr) -> Expr {
        self.make(Element::I1, Node::CmpI(predicate, a, b))
    }

    pub fn compare_with(&mut self, predicate: IntPredicate, a: Expr, b: i64) -> Expr {
        let b = self.constant(self.element(a), b);
        self.compare(predicate, a, b)
    }

    pub fn select(&mut self, condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        self.make(self.element(then), Node::Select(condition, then, otherwise))
    }

    /// The expressions that `roots` are made of, themselves included, operands first.
    pub fn reachable(&self, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        let mut seen = vec![false; self.entries.len()];
        let mut pending: Vec<Expr> = roots.into_iter().collect();
        while let Some(expr) = pending.pop() {
            if !std::mem::replace(&mut seen[expr.0 as usize], true) {
                pending.extend(self.node(expr).operands());
            }
        }
        (0..seen.len() as u32).map(Expr).filter(|expr| seen[expr.0 as usize]).collect()
    }

    /// Rebuilds `root` from its leaves up; `replace` may stand in for any node, whose operands are rebuilt already.
    pub fn rewrite(&mut self, root: Expr, replace: impl Fn(&mut Self, &Node) -> Option<Expr>) -> Expr {
        let mut new = HashMap::default();
        for expr in self.reachable([root]) {
            let node = self.node(expr).with_operands(|operand| new[&operand]);
            let rebuilt = replace(self, &node).unwrap_or_else(|| self.make(self.element(expr), node));
            new.insert(expr, rebuilt);
        }
        new[&root]
    }

    /// Rebuilds `root` of `source` here; `replace` may stand in for any of its nodes.
    pub fn import(
        &mut self,
        source: &Self,
        root: Expr,
        replace: &dyn Fn(&mut Self, Expr) -> Option<Expr>,
    ) -> Expr {
        let mut new = HashMap::default();
        for expr in source.reachable([root]) {
            let rebuilt = replace(self, expr).unwrap_or_else(|| {
                self.make(source.element(expr), source.node(expr).with_operands(|operand| new[&operand]))
            });
            new.insert(expr, rebuilt);
        }
        new[&root]
    }
}
