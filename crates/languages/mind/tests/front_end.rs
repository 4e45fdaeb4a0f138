//! The verifier's codes, the canonical form, and the MLIR text. `tests/mind` at the root checks the values.

use std::fs;
use std::path::Path;

use coralnpu_mind::{Code, Module, compile};

const EVERY_OP: &str = include_str!("snapshots/every_op.ir");
const CANONICAL: &str = include_str!("snapshots/canonical.ir");

const INPUTS: &str = r#"%m = Input() {name: "m"} : Tensor<f32, [2, 3]>
%v = Input() {name: "v"} : Tensor<i32, [3]>
%x = Input() {name: "x"} : Tensor<f32, [1, 4, 4, 3]>
%w = Input() {name: "w"} : Tensor<f32, [5, 1, 3, 2]>
"#;

#[test]
fn each_fault_has_its_code_and_column() {
    let deep = format!("ConstTensor({}1{})", "[".repeat(99), "]".repeat(99));
    let faults = [
        (Code::Syntax, 6, "Softmax(%m)"),
        (Code::Syntax, 6, "Sum(%m, [0])"),
        (Code::Syntax, 12, "Neg(%m; )"),
        (Code::DeclaredType, 16, "Neg(%m)"),
        (Code::MixedDtypes, 21, "BinOp(Add, %m, %v)"),
        (Code::Dtype, 10, "Log(%v)"),
        (Code::Broadcast, 21, "BinOp(Mul, %m, %x)"),
        (Code::Rank, 14, "Dot(%m, %x)"),
        (Code::Contraction, 17, "MatMul(%m, %m)"),
        (Code::OutOfRange, 15, "Sum(%m, [-3], true)"),
        (Code::OutOfRange, 20, "Index(%m, [0, 3])"),
        (Code::OutOfRange, 22, "ExpandDims(%m, [3])"),
        (Code::RepeatedAxis, 19, "Mean(%m, [1, -1], true)"),
        (Code::Extent, 19, "Reshape(%m, [0, 6])"),
        (Code::Extent, 17, "Slice(%m, [2:9, 0:3])"),
        (Code::Extent, 17, "Conv2d(%x, %w, [1, 1], Valid)"),
        (Code::ReshapeCount, 18, "Reshape(%m, [4, -1])"),
        (Code::Permutation, 20, "Transpose(%m, [0, -1])"),
        (Code::Squeeze, 18, "Squeeze(%m, [0])"),
        (Code::Nesting, 18, "ConstTensor([[1, 2, 3], [4, 5, 6]])"),
        (Code::Undefined, 10, "Neg(%r)"),
        (Code::InputName, 6, "Input()"),
        (Code::InputName, 6, "Input() {name: \"m\"}"),
        (Code::Constant, 18, "ConstTensor([1, 2])"),
        (Code::Constant, 15, "ConstI64(1.5)"),
        (Code::Constant, 15, "ConstF32(1e39)"),
        (Code::IndexLength, 16, "Index(%m, [0])"),
        (Code::SliceLength, 16, "Slice(%m, [0:1])"),
        (Code::SliceStep, 17, "Slice(%m, [0:1:-1, 0:1])"),
        (Code::Channels, 17, "Conv2d(%x, %x, [1, 1], Same)"),
        (Code::Window, 21, "Conv2d(%x, %w, [0, 1], Same)"),
        (Code::Window, 37, "Conv2d(%x, %w, [1, 1], Custom([[-1, 9], [0, 0]]))"),
        (Code::GatherIndices, 17, "Gather(%v, %m)"),
        (Code::Limit, 29, "Conv2d(%x, %w, [1, 1], Custom([[0, 99999999999999999999], [0, 0]]))"),
        (Code::Limit, 51, &deep),
    ];
    for (code, column, call) in faults {
        let error = compile(&format!("{INPUTS}%r = {call} : Tensor<f32, [3, 2]>\n%later = $")).unwrap_err();
        assert_eq!((error.code, error.line, error.column), (code, 5, column), "{call}: {error}");
    }
    for (code, rest) in [
        (Code::Redefined, "%m = %v"),
        (Code::UndefinedOutput, "outputs: %m, %r"),
        (Code::Extent, "%r = Input() {name: \"r\"} : Tensor<f32, [?]>"),
        (Code::Limit, "%r = Input() {name: \"r\"} : Tensor<f32, [65536, 65536, 65536, 65536]>"),
        (Code::Syntax, ""),
    ] {
        assert_eq!(compile(&format!("{INPUTS}{rest}")).unwrap_err().code, code, "{rest}");
    }
}

#[test]
fn a_text_and_a_name_may_reach_their_limits_and_no_more() {
    let named = |length| format!("{INPUTS}%{} = %m\noutputs: %m", "a".repeat(length));
    let padded = |length| " ".repeat(length - named(1).len()) + &named(1);
    for (most, past) in [(named(256), named(257)), (padded(32 << 20), padded((32 << 20) + 1))] {
        assert!(compile(&most).is_ok());
        assert_eq!(compile(&past).unwrap_err().code, Code::Limit);
    }
}

/// `UPDATE_SNAPSHOTS=1` rewrites the files.
#[test]
fn the_output_equals_its_snapshots() {
    let canonical = Module::parse(CANONICAL).unwrap().canonicalize().to_string();
    for (name, text) in [("every_op.mlir", compile(EVERY_OP).unwrap()), ("canonical.after.ir", canonical)] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots").join(name);
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&path, &text).unwrap();
        }
        assert_eq!(text, fs::read_to_string(path).unwrap(), "{name}");
    }
}

#[test]
fn the_dump_of_minds_compiler_is_read() {
    let dump =
        "module {\n %0 = const.i64 7\n %1 = const.i64 -2\n %2 = div %0, %1\n output %2\n}  // next_id = 3";
    let canonical = Module::parse(dump).unwrap().canonicalize().to_string();
    assert_eq!(canonical, "%2 = ConstI64(-3) : Tensor<i64, []>\noutputs: %2\n");
}

/// Damages programs a few tokens at a time. What is still valid must print, read back and canonicalise stably.
#[test]
fn damaged_programs_never_panic_and_the_canonical_form_is_a_fixed_point() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut valid = 0;
    for text in [EVERY_OP, CANONICAL].into_iter().cycle().take(20_000) {
        let mut words: Vec<&str> = text.split_inclusive([' ', '(', '[', ',', ':', '\n']).collect();
        for _ in 0..random.usize(1..3) {
            let extremes = ["", "-1,", "0,", "9223372036854775807,", "é", "[", "\""];
            let other = if random.bool() { random.choice(extremes) } else { random.choice(&words).copied() };
            let at = random.usize(..words.len());
            words[at] = other.unwrap();
        }
        let damaged = words.concat();
        let Ok(module) = Module::parse(&damaged) else { continue };
        assert_eq!(Module::parse(&module.to_string()).unwrap(), module, "{damaged}");
        let canonical = module.canonicalize();
        assert_eq!(canonical.clone().canonicalize(), canonical, "{damaged}");
        assert_eq!(compile(&canonical.to_string()).unwrap(), canonical.to_mlir(), "{damaged}");
        valid += 1;
    }
    assert!(valid > 200, "only {valid} stayed valid");
}
