//! The loops of a function, and what it does with registers inside and outside them.
//!
//! `graph` finds the blocks and `loops` the natural loops. `values` follows the vector configuration and the
//! addresses of the stack along every path, and `usage` judges each instruction by them.

mod graph;
mod loops;
mod usage;
mod values;

use coralnpu_image::{Codegen, Segment};
use coralnpu_isa::Inst;

use self::graph::Graph;
pub use self::usage::{RegisterGroup, Usage};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    pub whole: Usage,
    pub outside_loops: Usage,
    /// In the order of their headers.
    pub loops: Vec<Loop>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The header's position among the function's blocks, which are in the order of their addresses.
    pub block: usize,
    pub address: u32,
    /// 1 for an outermost loop.
    pub depth: usize,
    /// The loops inside it are included.
    pub usage: Usage,
}

/// Decoded instructions. A word that is none ends its path.
pub struct Code {
    address: u32,
    insts: Vec<Option<Inst>>,
    vector_bytes: u32,
}

impl Code {
    /// `vlen` is in bits.
    pub fn new(bytes: &[u8], address: u32, vlen: u32) -> Self {
        let insts = bytes.as_chunks().0.iter().map(|&word| Inst::decode(u32::from_le_bytes(word))).collect();
        Self { address, insts, vector_bytes: vlen / 8 }
    }

    /// The function that starts at `address`, without those that it calls.
    pub fn function(&self, address: u32) -> Option<Function> {
        Some(self.analyse(&Graph::new(&self.insts, self.index(address)?)))
    }

    /// The largest function that the one at `address` calls.
    fn largest_callee(&self, address: u32) -> Option<Function> {
        let callees = Graph::new(&self.insts, self.index(address)?).callees(&self.insts);
        let graphs = callees.into_iter().map(|callee| Graph::new(&self.insts, callee));
        Some(self.analyse(&graphs.max_by_key(Graph::instructions)?))
    }

    fn index(&self, address: u32) -> Option<usize> {
        Some(address.checked_sub(self.address)? as usize / 4).filter(|&index| index < self.insts.len())
    }

    fn analyse(&self, graph: &Graph) -> Function {
        let usages = usage::of_blocks(&self.insts, graph, self.vector_bytes);
        let sum = |blocks: &mut dyn Iterator<Item = usize>| {
            blocks.fold(Usage::default(), |sum, block| sum.with(&usages[block]))
        };
        let loops = loops::find(graph);
        let mut depths = vec![0; graph.blocks.len()];
        loops.iter().flat_map(|it| &it.blocks).for_each(|&block| depths[block] += 1);
        let describe = |it: &loops::NaturalLoop| Loop {
            block: it.header,
            address: self.address + 4 * graph.blocks[it.header].insts.start as u32,
            depth: depths[it.header],
            usage: sum(&mut it.blocks.iter().copied()),
        };
        Function {
            whole: sum(&mut (0..depths.len())),
            outside_loops: sum(&mut (0..depths.len()).filter(|&block| depths[block] == 0)),
            loops: loops.iter().map(describe).collect(),
        }
    }
}

/// The function of a kernel's dispatch. In a general kernel, that is what the start-up code calls.
pub fn dispatch_function(segments: &[Segment], entry: u32, codegen: Codegen, vlen: u32) -> Option<Function> {
    let holds_entry =
        |it: &&Segment| entry.checked_sub(it.address).is_some_and(|at| (at as usize) < it.bytes.len());
    let segment = segments.iter().find(holds_entry)?;
    let code = Code::new(&segment.bytes, segment.address, vlen);
    if codegen == Codegen::General { code.largest_callee(entry) } else { code.function(entry) }
}
