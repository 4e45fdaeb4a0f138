//! The analysis sees only words. LLVM's comments on the same code say what it should find.

use coralnpu_inspect::code::{Code, Function, Usage};

const LISTING: &str = include_str!("pressure.txt");

/// An instruction's word and text, and the depth of the loop that LLVM says it is in.
fn instructions() -> Vec<(u32, &'static str, usize)> {
    let mut depth = 0;
    let read = |line: &'static str| {
        if line.starts_with(".LBB") || line.starts_with("# %bb") {
            depth = 0;
        } else if let Some((_, number)) = line.split_once("Depth=") {
            depth = number.parse().unwrap();
        }
        let (word, text) = line.split_once(' ')?;
        Some((u32::from_str_radix(word, 16).ok()?, text, depth))
    };
    LISTING.lines().filter_map(read).collect()
}

fn function() -> Function {
    let bytes: Vec<u8> = instructions().iter().flat_map(|(word, ..)| word.to_le_bytes()).collect();
    Code::new(&bytes, 0x100, 128).function(0x100).unwrap()
}

fn counts(usage: &Usage) -> [usize; 4] {
    [usage.vector_spills, usage.vector_reloads, usage.scalar_spills, usage.scalar_reloads]
}

/// LLVM also marks the 12 registers that the prologue saves and the epilogue restores, which are left out.
fn marked(place: impl Fn(usize, usize) -> bool) -> [usize; 4] {
    let all = instructions();
    let body = all.iter().enumerate().take(all.len() - 14).skip(13);
    let texts: Vec<_> = body.filter(|(index, it)| place(*index, it.2)).map(|(_, it)| it.1).collect();
    [(true, "Spill"), (true, "Reload"), (false, "Spill"), (false, "Reload")].map(|(is_vector, mark)| {
        texts.iter().filter(|text| text.starts_with('v') == is_vector && text.ends_with(mark)).count()
    })
}

#[test]
fn loops_are_where_llvm_says() {
    let all = instructions();
    let deepens = |index: &usize| all[*index].2 > all[index - 1].2;
    let headers: Vec<_> =
        (1..all.len()).filter(deepens).map(|it| (0x100 + 4 * it as u32, all[it].2)).collect();
    assert_eq!(headers.iter().map(|it| it.1).collect::<Vec<_>>(), [1, 2, 3, 1]);
    assert_eq!(function().loops.iter().map(|it| (it.address, it.depth)).collect::<Vec<_>>(), headers);
}

#[test]
fn spills_and_reloads_are_those_that_llvm_marks() {
    let (function, all) = (function(), instructions());
    assert!(counts(&function.whole).iter().all(|&count| count >= 3));
    assert_eq!(counts(&function.whole), marked(|_, _| true));
    assert_eq!(counts(&function.outside_loops), marked(|_, depth| depth == 0));
    for it in &function.loops {
        let start = (it.address as usize - 0x100) / 4;
        let end = (start..).find(|&index| all[index].2 < it.depth).unwrap();
        assert_eq!(counts(&it.usage), marked(|index, _| (start..end).contains(&index)), "{it:?}");
    }
}

#[test]
fn registers_are_grouped_by_the_configuration() {
    let function = function();
    let names = |usage: &Usage| usage.groups().map(|group| group.to_string()).collect::<Vec<_>>();
    assert_eq!(names(&function.outside_loops), ["V8M8", "V16M8", "V24M8"]);
    // `V24M2`, which the outer loop also names, lies inside `V24M8`.
    let outer = &function.loops[0].usage;
    assert_eq!(names(outer), ["V0M8", "V8M8", "V16M8", "V24M8"]);
    assert_eq!(Vec::from_iter(&outer.configurations), ["e16, m2, ta, ma", "e32, m8, ta, ma"]);
    assert_eq!((outer.vector_registers(), function.loops[3].usage.vector_registers()), (32, 0));
}
