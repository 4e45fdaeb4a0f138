//! The model against rates measured on the RTL, and the cached pipeline against the plain one.

use coralnpu_isa::*;
use coralnpu_target::{Board, Place};
use coralnpu_timing::{CachedPipeline, Config, Facts, Op, Pipeline};

const A0: XReg = XReg::A0;

fn config(sew: Sew, lmul: Lmul) -> Config {
    let vtype = VType::new(sew, lmul);
    Config { vtype, vl: vtype.vlmax() }
}

fn v(number: u8) -> VReg {
    VReg::new(number)
}

/// Cycles for each repeat of `body`, whose accesses touch the given rows, once it has settled.
fn period(config: Config, external: bool, body: &[(Inst, u32)]) -> f64 {
    let place = if external { Place::Arena } else { Place::Tcm };
    period_on(&Board::default(), config, Facts { place, ..Facts::default() }, body)
}

fn period_on(board: &Board, config: Config, facts: Facts, body: &[(Inst, u32)]) -> f64 {
    let mut pipeline = Pipeline::new(board);
    let mut pc = 0;
    let [short, long] = [(); 2].map(|()| {
        for &(inst, rows) in body.iter().cycle().take(64 * body.len()) {
            pipeline.issue(&Op::new(inst, config), Facts { pc, rows, ..facts });
            pc += 4;
        }
        pipeline.cycles()
    });
    (long - short) as f64 / 64.0
}

#[test]
fn rates_are_those_of_the_rtl() {
    let (bytes, words) = (config(Sew::E8, Lmul::M4), config(Sew::E32, Lmul::M4));
    let chase = Inst::Load { op: LoadOp::Lw, rd: A0, base: A0, offset: 0 };
    assert_eq!(period(bytes, false, &[(chase, 1)]), 5.0);
    assert_eq!(period(bytes, true, &[(chase, 1)]), 16.0);
    assert_eq!(period(bytes, false, &[(Inst::vle(Sew::E8, v(8), A0), 5)]), 7.0);
    assert_eq!(period(bytes, true, &[(Inst::vse(Sew::E8, v(8), A0), 4)]), 51.0);
    assert_eq!(period(words, false, &[(Inst::vector(VOp::Fmacc, v(8), v(4), v(4)), 0)]), 6.0);
    let independent = [8, 12, 16, 20].map(|vd| (Inst::vector(VOp::Macc, v(vd), v(4), A0), 0));
    assert_eq!(period(words, false, &independent), 8.0);
    assert_eq!(period(Config { vl: 4, ..words }, false, &independent), 4.0);
}

#[test]
fn matrix_rates_are_the_published_ones() {
    let bytes = config(Sew::E8, Lmul::M1);
    let multiply =
        Inst::Matrix(MatrixInst::Multiply { op: MatMulOp::Signed, tile: Tile::new(0), a: v(8), b: v(16) });
    assert_eq!(period(bytes, false, &[(multiply, 0)]), 4.0);
    let loads = (8..24).step_by(2).map(|row| (Inst::vle(Sew::E8, v(row), XReg::T6), 1));
    assert_eq!(period(bytes, false, &loads.chain([(multiply, 0)]).collect::<Vec<_>>()), 24.0);
}

#[test]
fn a_multiply_into_few_rows_frees_the_array_sooner() {
    let multiply =
        Inst::Matrix(MatrixInst::Multiply { op: MatMulOp::Signed, tile: Tile::new(0), a: v(8), b: v(16) });
    let cycles = |tm: u8| {
        let facts = Facts { idle_tile_rows: 16 - tm, ..Facts::default() };
        period_on(&Board::default(), config(Sew::E8, Lmul::M1), facts, &[(multiply, 0)])
    };
    // Below three rows the four micro-operations set the pace, at two a cycle.
    assert_eq!([16, 7, 6, 5, 4, 3, 1].map(cycles), [4.0, 4.0, 3.0, 3.0, 2.0, 2.0, 2.0]);
}

#[test]
fn a_load_waits_for_its_own_memory_and_overlaps_its_rows() {
    let cycles = |requests_in_flight, place| {
        let mut board = Board { requests_in_flight, ..Board::default() };
        board.weights.latency = 100;
        let load = [(Inst::vle(Sew::E8, v(8), A0), 8)];
        period_on(&board, config(Sew::E8, Lmul::M8), Facts { place, ..Facts::default() }, &load)
    };
    assert_eq!([cycles(1, Place::Arena), cycles(1, Place::Weights)], [98.0, 818.0]);
    assert_eq!([cycles(8, Place::Arena), cycles(8, Place::Weights)], [21.0, 111.0]);
}

#[test]
fn caching_changes_no_count() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut random = |bound: usize| rng.usize(..bound);
    let lines = include_str!("../../isa/tests/llvm_words.txt").lines().filter(|line| !line.starts_with('#'));
    let all: Vec<Inst> =
        lines.map(|line| Inst::decode(u32::from_str_radix(&line[..8], 16).unwrap()).unwrap()).collect();
    let (vector, scalar): (Vec<Inst>, Vec<Inst>) = all.into_iter().partition(|inst| inst.is_vector());
    let mut board = Board { requests_in_flight: 3, ..Board::default() };
    board.weights.latency = 7;
    let (mut plain, mut cached) = (Pipeline::new(&board), CachedPipeline::new(&board));
    // Enough loops to fill the cache several times.
    for _ in 0..3000 {
        let mut body = Vec::new();
        for index in (0..=random(40)).rev() {
            let pool = if random(2) == 0 { &vector } else { &scalar };
            let back = Inst::Branch { condition: Condition::Ne, rs1: A0, rs2: XReg::ZERO, offset: -4 };
            let inst = if index == 0 { back } else { pool[random(pool.len())] };
            let op = Op::new(inst, config(Sew::ALL[random(3)], Lmul::ALL[2 + random(2)]));
            let facts = Facts {
                pc: 4 * (99 - index as u32),
                taken: index == 0,
                rows: random(9) as u32,
                place: [Place::Arena, Place::Weights].get(random(16)).copied().unwrap_or_default(),
                misaligned: random(2) == 0,
                dividend_bits: random(33) as u8,
                idle_tile_rows: random(17) as u8,
            };
            body.push((op, cached.register(op), facts));
        }
        for &(op, id, facts) in body.iter().cycle().take(body.len() * random(60)) {
            plain.issue(&op, facts);
            cached.issue(id, facts);
        }
        assert_eq!(cached.cycles(), plain.cycles());
    }
}
