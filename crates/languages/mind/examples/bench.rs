//! Times the front end, from a program's text to its MLIR text, in process.
//!
//! `cargo run --release -p coralnpu-mind --example bench`. It fails if five ops take 20 µs, or if an op of the largest
//! module takes three times as long as one of the smallest chain.

use std::fmt::Write;
use std::hint::black_box;
use std::process::ExitCode;
use std::time::Instant;

const FIVE_OPS: &str = r#"%0 = Input() {name: "x"} : Tensor<f32, [4, 16]>
%1 = Input() {name: "w"} : Tensor<f32, [16, 32]>
%2 = MatMul(%0, %1) : Tensor<f32, [4, 32]>
%3 = BinOp(Add, %2, %2) : Tensor<f32, [4, 32]>
%4 = Relu(%3) : Tensor<f32, [4, 32]>
outputs: %4
"#;

/// A chain in which every op is live.
fn chain(ops: usize) -> String {
    let mut text = "%0 = Input() {name: \"x\"} : Tensor<f32, [8, 8]>\n".to_owned();
    for id in 1..ops {
        let last = id - 1;
        let call =
            [format!("MatMul(%{last}, %0)"), format!("BinOp(Add, %{last}, %0)"), format!("Relu(%{last})")];
        writeln!(text, "%{id} = {} : Tensor<f32, [8, 8]>", call[id % 3]).unwrap();
    }
    text + &format!("outputs: %{}\n", ops - 1)
}

/// The least of several runs, since other work on the machine only adds time.
fn microseconds(text: &str, runs: usize) -> f64 {
    let run = |_| {
        let start = Instant::now();
        black_box(coralnpu_mind::compile(black_box(text)).unwrap());
        start.elapsed().as_secs_f64() * 1e6
    };
    (0..runs).map(run).fold(f64::INFINITY, f64::min)
}

fn main() -> ExitCode {
    let five = microseconds(FIVE_OPS, 20_000);
    println!("{:>7} ops {five:>10.1} µs", 5);
    let each = [100, 1_000, 10_000, 100_000].map(|ops| {
        let time = microseconds(&chain(ops), 10);
        println!("{ops:>7} ops {time:>10.1} µs {:>6.2} µs an op", time / ops as f64);
        time / ops as f64
    });
    if five < 20.0 && each[3] < 3.0 * each[0] { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
