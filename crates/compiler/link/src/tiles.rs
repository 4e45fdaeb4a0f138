//! Lowers the tile sizes in IREE's `lowering_config` attributes, which have no C API but their text.

use coralnpu_tokens::Tokens;

/// The most that a tile may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileLimits {
    /// Elements at each level of vector tiling. IREE unrolls these tiles, so they set the size of the code.
    pub vector: u64,
    /// Elements in a workgroup's tile, which sets the size of temporary buffers on the stack.
    /// With 0 there is only one workgroup.
    pub workgroup: u64,
}

/// Rewrites text such as `#iree_cpu.lowering_config<distribution = [4, 64], vector_reduction = [0, 16]>`.
///
/// Each new size divides the old one, so that no new remainder loop appears.
pub fn shrink_tiles(config: &str, limits: TileLimits) -> String {
    rewrite(config, |level, sizes| {
        shrink(sizes, if level.starts_with("vector_") { limits.vector } else { limits.workgroup })
    })
}

/// Rewrites the same text so that IREE makes at most `copies` of the body of any loop.
///
/// It unrolls vector tiles, except for the `lanes` of one vector along the innermost parallel loop.
pub fn limit_unrolling(config: &str, copies: u64, lanes: u64) -> String {
    rewrite(config, |level, sizes| {
        let innermost = sizes.iter().rposition(|&size| size > 0).filter(|_| level != "vector_reduction");
        let limited = |(index, &size): (usize, &u64)| match level.starts_with("vector_") {
            true => divisor(size, if Some(index) == innermost { copies * lanes } else { copies }),
            false => size,
        };
        sizes.iter().enumerate().map(limited).collect()
    })
}

/// Rewrites the same text so that vectors take one step at a time along the parallel loops that are `chosen`.
pub fn step_singly(config: &str, chosen: impl Fn(usize) -> bool) -> String {
    rewrite(config, |level, sizes| {
        let is_parallel = level.starts_with("vector_") && level != "vector_reduction";
        let step =
            |(index, &size): (usize, &u64)| if is_parallel && chosen(index) { size.min(1) } else { size };
        sizes.iter().enumerate().map(step).collect()
    })
}

/// Replaces each list of sizes, given the name of its level.
fn rewrite(config: &str, replace: impl Fn(&str, &[u64]) -> Vec<u64>) -> String {
    let (mut tokens, mut rewritten, mut done) = (Tokens::new(config), String::new(), 0);
    while let Some(level) = tokens.next() {
        let Some(list) = tokens.eat("=").and_then(|_| tokens.group("[")) else { continue };
        let items = Tokens::new(&list.text[1..list.text.len() - 1]).filter(|item| item.text != ",");
        if let Ok(sizes) = items.map(|item| item.text.parse()).collect::<Result<Vec<u64>, _>>() {
            rewritten += &format!("{}{:?}", &config[done..list.start], replace(level.text, &sizes));
            done = list.end();
        }
    }
    rewritten + &config[done..]
}

/// The largest divisor of `size` up to `limit`, or 0.
fn divisor(size: u64, limit: u64) -> u64 {
    (1..=size.min(limit)).rev().find(|&divisor| size.is_multiple_of(divisor)).unwrap_or(0)
}

/// Spends the limit on the innermost dimensions first. A size of 0 leaves a dimension untiled.
fn shrink(sizes: &[u64], mut limit: u64) -> Vec<u64> {
    let mut shrunk = sizes.to_vec();
    for size in shrunk.iter_mut().rev() {
        *size = divisor(*size, limit);
        limit /= (*size).max(1);
    }
    shrunk
}

#[cfg(test)]
mod tests {
    use super::*;

    const MATMUL: &str = "#iree_cpu.lowering_config<cache_parallel = [4, 64, 0], distribution = [4, 64, 0], \
        vector_common_parallel = [6, 16, 0], vector_reduction = [0, 0, 12]>";

    #[test]
    fn inner_dimensions_keep_what_the_limit_allows() {
        assert_eq!(
            shrink_tiles(MATMUL, TileLimits { vector: 64, workgroup: u64::MAX }),
            MATMUL.replace("[6, 16, 0]", "[3, 16, 0]")
        );
        assert_eq!(
            shrink_tiles(MATMUL, TileLimits { vector: 8, workgroup: 32 }),
            "#iree_cpu.lowering_config<cache_parallel = [1, 32, 0], distribution = [1, 32, 0], \
             vector_common_parallel = [1, 8, 0], vector_reduction = [0, 0, 6]>"
        );
    }

    #[test]
    fn unrolling_is_limited_along_each_loop() {
        let limited =
            |parallel, reduction| MATMUL.replace("[6, 16, 0]", parallel).replace("[0, 0, 12]", reduction);
        assert_eq!(limit_unrolling(MATMUL, 1, 8), limited("[1, 8, 0]", "[0, 0, 1]"));
        assert_eq!(limit_unrolling(MATMUL, 5, 8), limited("[3, 16, 0]", "[0, 0, 4]"));
    }

    #[test]
    fn other_text_is_left_alone() {
        for text in
            ["#iree_cpu.lowering_config<>", "<vector_reduction = []>", "<vector_reduction = [[4], 2]>"]
        {
            assert_eq!(shrink_tiles(text, TileLimits { vector: 1, workgroup: 1 }), text);
        }
    }
}
