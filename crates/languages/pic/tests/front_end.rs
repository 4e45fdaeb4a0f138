//! What the front end accepts, and where and why it refuses the rest.

use coralnpu_pic::{Options, to_mlir};

const IMAGE: &str = "m = load_image(\"m.png\")\n";

fn compile(source: &str) -> Result<String, String> {
    to_mlir("f.pic", source, Options::default()).map_err(|error| error.to_string())
}

#[test]
fn each_error_has_its_place_and_cause() {
    let cases = [
        ("x = 1;", "2:6: unexpected character ';'"),
        ("x = 1e3", "2:5: invalid number"),
        ("x = \"abc\ny = \"d\"", "2:5: unterminated string"),
        ("x = \"a\\q\"", "2:7: unknown escape '\\q'"),
        ("x = (1 + 2", "2:11: expected ')', and found the end of the file"),
        ("if (1) { x = 1\n\n", "2:15: expected '}'"),
        ("x = invert(m m)", "2:14: expected ',' or ')'"),
        ("int x = 1", "2:1: unknown type 'int'"),
        ("k = [[1, 2], [3]]", "2:14: ragged kernel"),
        ("k = [[]]", "2:5: a kernel cannot be empty"),
        ("k = [[m]]", "2:7: expected a literal number"),
        ("if (1) { x = 1 } y = x", "2:22: unknown name 'x'"),
        ("blur(m)", "2:1: unknown function 'blur'"),
        ("m = 1", "2:1: 'm' is already defined on line 1"),
        ("for (m = 0 .. 1) { }", "2:6: 'm' is already defined"),
        ("def f(f64 a, f64 a) { }", "2:18: 'a' is already defined"),
        ("def f() { } def f() { }", "2:17: 'f' is already defined on line 2"),
        ("def invert() { }", "2:5: 'invert' is already defined: it is a builtin"),
        ("def f() { show_image(m) }", "2:22: unknown name 'm'"),
        ("invert(m, 1)", "2:1: 'invert' takes 1 argument, and is given 2"),
        ("f() def f(x: image) { }", "2:1: 'f' takes 1 argument, and is given 0"),
        (
            "brightness(m, m)",
            "2:15: wrong type: argument 2 of 'brightness' must be a number, and is an image",
        ),
        ("string s = 1", "2:12: wrong type: 's' must be a string"),
        ("x = m + 1", "2:5: wrong type: an operand must be a number"),
        ("if (m) { }", "2:5: wrong type: a condition must be a number"),
        ("x = show_image(m)", "2:5: 'show_image' returns no value"),
        ("def f(f64 x) -> f64 { if (x) { return 1 } }", "2:5: missing return"),
        ("def f() -> f64 { for (i = 0 .. 1) { return 1 } }", "2:5: missing return"),
        ("def f() -> image { return 1 }", "2:27: wrong type: the value that 'f' returns must be an image"),
        ("def f() -> image { return }", "2:20: 'f' must return an image"),
        ("def f() { return 1 }", "2:18: 'f' cannot return a value"),
        ("def main() { }", "1:1: this statement is outside a function, but line 2 defines 'main'"),
        ("print(read_string(\"\"))", "2:7: the format of 'print' must be a constant"),
        ("print(\"{} {}\", 1)", "2:7: the format has 2 {}, but 1 argument follows it"),
        ("print(\"{}\", m)", "2:13: wrong type: 'print' takes strings and numbers"),
        ("brightness(m, 2.5)", "2:15: the brightness must be a whole number, and is 2.5"),
        ("int64 n = -0.5", "2:11: an int64 must be a whole number"),
        ("v = 128 brightness(m, -2 * v)", "2:23: the brightness must be from -255 to 255, and is -256"),
        ("erode(m, -1)", "2:10: the radius must be at least 0"),
        ("blend(m, m, 0 / 0)", "2:13: the weight of blend must be from 0 to 1, and is nan"),
        ("rotate(m, 45)", "2:11: the angle of rotate must be a multiple of 90"),
        ("crop(m, 0, 0, 0, 1)", "2:15: the width or height of a crop must be from 1"),
        ("for (i = 0 .. 1 step 0) { }", "2:22: the step of a loop must be at least 1"),
        ("return 0 rotate(m, 1)", "2:20: the angle of rotate"),
    ];
    for (source, expected) in cases {
        let error = compile(&format!("{IMAGE}{source}")).expect_err(source);
        assert!(error.starts_with(expected), "{source}: {error}");
    }
}

#[test]
fn main_returns_only_an_exit_status() {
    for (ty, name) in [("image", "an image"), ("string", "a string"), ("f64", "a float64")] {
        let error = compile(&format!("\ndef main() -> {ty} {{ return main() }}")).unwrap_err();
        assert!(error.starts_with(&format!("2:5: 'main' cannot return {name}:")), "{error}");
    }
}

#[test]
fn functions_are_copied_for_the_constants_of_their_windows_within_limits() {
    let functions = |source: &str| -> Vec<String> {
        let options = Options { level: 1, ..Options::default() };
        let text = to_mlir("f.pic", &format!("{IMAGE}{source}"), options).expect(source);
        let names = text.lines().filter_map(|line| line.strip_prefix("func.func private @")?.split_once('('));
        names.map(|(name, _)| name.to_owned()).collect()
    };
    let f = "def f(image m, f64 r, f64 n) { s = sqrt(r) + 1 erode(m, s) if (n) { f(m, r, n - 1) } }";
    assert_eq!(functions(f), ["f"]);
    assert_eq!(functions(&format!("{f} f(m, 4, 1) f(m, 4, 2) f(m, 9, 1)")), ["f.0", "f.1"]);
    assert_eq!(functions(&format!("{f} f(m, 4, 1) f(m, read_number(\"\"), 1)")), ["f.0", "f"]);
    assert_eq!(functions(&format!("{f} def g(image m, f64 x) {{ f(m, 2 * x, 0) }} g(m, 2)")), ["g.0", "f.0"]);
    assert_eq!(functions("def f(image m, f64 r) { erode(m, r) f(m, r + 1) } f(m, 0)"), ["f.0", "f"]);
    let mutual =
        "def f(image m, f64 r) { erode(m, r) g(m, r + 1) } def g(image m, f64 r) { f(m, r) } f(m, 0)";
    assert_eq!(functions(mutual).len(), 2 * (8 + 1));
    let link = |n| format!("def f{n}(image m, f64 r) {{ f{0}(m, 2 * r) f{0}(m, 2 * r + 1) }}\n", n + 1);
    let tree = (0..100).map(link).collect::<String>() + "def f100(image m, f64 r) { erode(m, r) } f0(m, 1)";
    assert_eq!(functions(&tree).iter().filter(|name| name.contains('.')).count(), 64);
}

#[test]
fn spellings_of_one_program_give_the_same_ops() {
    let ops = |source: &str| -> Vec<String> {
        let text = compile(&format!("{IMAGE}{source}")).expect(source);
        text.lines().map(|line| line.split(" loc(").next().unwrap().to_owned()).collect()
    };
    let pairs = [
        ("def f(x: f64, y: image,) { }", "def f(float64 x, image y) { }"),
        ("kernel = [[-1,],] convolution(m, kernel,)", "kernel k = [[-1]] convolution(m, k)"),
        ("image = m step = 3 dilate(image, step -1)", "dilate(m, 2)"),
        ("for (i = 0..3) { }", "for (i = 0 .. 7 / 2 step 1) { }"),
        ("brightness(m, -5 / 2)", "brightness(m, -2)"),
        ("print(\"{}\", 1 + 2 * 3 - 8 / 4 / 2 == 6)", "print(\"{}\", 1)"),
        ("def f() { return\nprint(\"never\") }", "def f() { }"),
    ];
    for (a, b) in pairs {
        assert_eq!(ops(a), ops(b), "{a}");
    }
}

#[test]
fn deep_nesting_is_refused_and_long_chains_are_not() {
    for open in ["(", "-", "sqrt(", "1 if (1) { x = "] {
        let error = compile(&format!("x = {}", open.repeat(100_000))).unwrap_err();
        assert!(error.contains("nested deeper than the limit of 200"), "{error}");
    }
    assert!(compile(&format!("x = 1{}", " + 1".repeat(100_000))).is_ok());
    assert!(compile(&format!("if (0) {{ }}{}", " else if (0) { }".repeat(10_000))).is_ok());
}

#[test]
fn no_mutation_of_a_program_panics() {
    let source = include_str!("../../../../tests/data/pic_v1.pic");
    let pieces: Vec<_> = source.split_inclusive([' ', '(', ')', ',']).collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut accepted = 0;
    for _ in 0..5000 {
        let mut mutant = pieces.clone();
        let (position, other) = (random.usize(..pieces.len()), pieces[random.usize(..pieces.len())]);
        mutant[position] = ["", other, "é", "\""][random.usize(..4)];
        accepted += usize::from(compile(&mutant.concat()).is_ok());
    }
    assert!((100..4000).contains(&accepted), "{accepted}");
}
