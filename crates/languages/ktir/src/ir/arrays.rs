//! Tells which arguments are arrays, which KTIR passes as plain integers.

use super::{Binding, Function, Kind, Op, ValueId};

/// For each value, the argument whose address it is an offset from, or a view or a tile of.
pub struct Pointers(Vec<Option<usize>>);

impl Pointers {
    /// In a sum of two arguments that have no binding, the first counts as the address.
    pub fn of(function: &Function) -> Self {
        let mut bases = vec![None; function.values.len()];
        for (index, &argument) in function.body.arguments.iter().enumerate() {
            let is_scalar = matches!(function.bindings[index], Some(Binding::Scalar(_)));
            bases[argument] = (!is_scalar && !function.ty(argument).element().is_float()).then_some(index);
        }
        let mut pointers = Self(bases);
        function.body.ops.iter().for_each(|op| pointers.follow(op));
        pointers
    }

    pub fn base(&self, value: ValueId) -> Option<usize> {
        self.0[value]
    }

    fn follow(&mut self, op: &Op) {
        let of = |bases: &[Option<usize>], position: usize| bases[op.operands[position]];
        let agreed = |a: Option<usize>, b| a.filter(|_| a == b);
        if let Kind::For(body) = &op.kind {
            (1..body.arguments.len()).for_each(|it| self.0[body.arguments[it]] = of(&self.0, it + 2));
        }
        op.blocks().iter().flat_map(|block| &block.ops).for_each(|inner| self.follow(inner));
        for (index, &result) in op.results.iter().enumerate() {
            self.0[result] = match &op.kind {
                Kind::View(_) | Kind::Subview(_) | Kind::Tile(_) => of(&self.0, 0),
                Kind::For(body) => agreed(of(&self.0, index + 3), self.0[body.yields[index]]),
                Kind::If(arms) => agreed(self.0[arms[0].yields[index]], self.0[arms[1].yields[index]]),
                Kind::Elementwise(scalar) => match scalar.name() {
                    "arith.addi" => of(&self.0, 0).or(of(&self.0, 1)),
                    "arith.subi" | "arith.index_cast" | "arith.index_castui" => of(&self.0, 0),
                    "arith.select" => agreed(of(&self.0, 1), of(&self.0, 2)),
                    _ => None,
                },
                _ => None,
            };
        }
    }

    /// The `construct_memory_view` ops on each argument.
    pub fn views<'f>(&self, function: &'f Function) -> Vec<Vec<&'f Op>> {
        let mut views = vec![Vec::new(); function.body.arguments.len()];
        for op in function.body.walk().into_iter().filter(|op| matches!(op.kind, Kind::View(_))) {
            self.base(op.results[0]).into_iter().for_each(|argument| views[argument].push(op));
        }
        views
    }
}
