//! What happens between the steps of a model: residency, padding and updates in place.

use coralnpu_codegen::{Cause, Unsupported};
use coralnpu_graph::Binary::{AddI, SubI};
use coralnpu_graph::Element::{F32, I8};
use coralnpu_graph::*;
use coralnpu_target::Target;
use fastrand::Rng;

use crate::harness::{Build, input, map, map_into, run, step, try_tuned, tuned};

pub fn plus(shape: &[usize], amount: i64) -> Dispatch {
    map(shape, &[I8], |body, it| body.with(AddI, it[0], amount))
}

pub fn copy_into(shape: &[usize], output_shape: &[usize], offsets: &[usize], strides: &[usize]) -> Dispatch {
    let slice = Slice { offsets: offsets.to_vec(), sizes: shape.to_vec(), strides: strides.to_vec() };
    map_into(shape, &[I8], (output_shape, slice), |_, it| it[0])
}

fn bytes(random: &mut Rng, count: usize) -> Vec<u8> {
    (0..count).map(|_| random.u8(..)).collect()
}

#[test]
fn activations_that_fit_cross_the_bus_once_each_way() {
    let mut model = Model::default();
    let first = input(&mut model, 8192);
    let last = (0..5).fold(first, |tensor, _| step(&mut model, plus(&[64, 128], 3), &[tensor], None));
    model.outputs.push(last);
    let (target, data) = (Target::default(), bytes(&mut Rng::with_seed(4), 8192));
    let image = tuned(&model, &target);
    let outcome = run(&image, &target, std::slice::from_ref(&data));
    assert_eq!(outcome.outputs[0], data.iter().map(|it| it.wrapping_add(15)).collect::<Vec<_>>());
    assert_eq!((image.kernels.len(), image.arena_bytes, outcome.external_rows), (5, 8192, 2 * 8192 / 16));
    assert_eq!(tuned(&model, &target), image);
}

#[test]
fn padding_is_written_around_its_producer() {
    let mut random = Rng::with_seed(5);
    for case in 0..40 {
        let mut sizes = |low, high| [0; 3].map(|_| random.usize(low..=high));
        let (shape, before, after, strides) =
            (sizes(1, 30), sizes(0, 2), sizes(0, 2), sizes(1, 1 + case % 2));
        let padded = [0, 1, 2].map(|d| before[d] + (shape[d] - 1) * strides[d] + 1 + after[d]);
        let data = bytes(&mut random, shape.iter().product());
        let mut want = vec![0x81; padded.iter().product()];
        for (index, value) in data.iter().enumerate() {
            let at = [index / shape[2] / shape[1], index / shape[2] % shape[1], index % shape[2]];
            want[(0..3).fold(0, |outer, d| outer * padded[d] + before[d] + at[d] * strides[d])] =
                value.wrapping_add(2);
        }

        let mut model = Model::default();
        let first = input(&mut model, data.len());
        let inner = step(&mut model, plus(&shape, 1), &[first], None);
        let border = model.push(want.len(), Source::Splat(Splat { element: I8, bits: 0x80 }));
        let outer = step(&mut model, copy_into(&shape, &padded, &before, &strides), &[inner], Some(border));
        model.outputs = vec![
            step(&mut model, plus(&padded, 1), &[outer], None),
            step(
                &mut model,
                map(&shape, &[I8, I8], |body, it| body.op(SubI, it[0], it[1])),
                &[inner, first],
                None,
            ),
        ];
        let target = Target::default();
        let image = tuned(&model, &target);
        assert_eq!(
            run(&image, &target, std::slice::from_ref(&data)).outputs,
            [want, vec![1; data.len()]],
            "case {case}"
        );
        assert!(image.kernels.iter().all(|kernel| kernel.name != "step1"), "case {case} copies");
    }
}

#[test]
fn an_update_leaves_the_old_value_to_its_other_readers() {
    let mut model = Model::default();
    let (whole, part) = (input(&mut model, 40), input(&mut model, 10));
    let old = step(&mut model, plus(&[40], 1), &[whole], None);
    let part = step(&mut model, plus(&[10], 1), &[part], None);
    let once = step(&mut model, copy_into(&[10], &[40], &[5], &[1]), &[part], Some(old));
    let twice = step(&mut model, copy_into(&[10], &[40], &[12], &[1]), &[part], Some(once));
    model.outputs = vec![twice, step(&mut model, plus(&[40], 1), &[old], None)];
    let target = Target::default();
    let outputs = run(&tuned(&model, &target), &target, &[vec![0; 40], (10..20).collect()]).outputs;
    let updated: Vec<u8> = [1; 5].into_iter().chain(11..18).chain(11..21).chain([1; 18]).collect();
    assert_eq!(outputs, [updated, vec![2; 40]]);
}

fn refusal(step: u32, what: &'static str) -> (LayerId, Cause) {
    (LayerId(step), Cause::Unsupported(Unsupported(what)))
}

#[test]
fn a_very_long_body_is_declined() {
    let mut model = Model::default();
    let first = input(&mut model, 4);
    let long = map(&[4], &[I8], |body, it| (0..20_000).fold(it[0], |sum, _| body.op(AddI, sum, it[0])));
    model.outputs = vec![step(&mut model, long, &[first], None)];
    let refused = try_tuned(&model, &Target::default()).unwrap_err();
    assert_eq!(refused, [refusal(0, "dispatches of more than 1,500 operations")]);
}

#[test]
fn a_size_that_would_wrap_is_declined() {
    let mut model = Model::default();
    let (first, result) = (input(&mut model, 4), model.push(4, Source::Result));
    let operands = vec![
        LayerOperand { before: Some(first), after: None },
        LayerOperand { before: None, after: Some(result) },
    ];
    crate::harness::add_layer(&mut model, Some(plus(&[(1 << 62) + 1, 4], 1)), operands);
    let refused = try_tuned(&model, &Target::default()).unwrap_err();
    assert_eq!(refused, [refusal(0, "tensors of more than 512 MiB")]);
}

#[test]
fn each_unsupported_layer_is_named() {
    let mut model = Model::default();
    let first = input(&mut model, 16);
    let unary = |op| map(&[4], &[F32], |body, it| body.push(F32, ScalarOp::Unary(op, it[0])));
    let root = step(&mut model, unary(Unary::Sqrt), &[first], None);
    let long = map(&[4], &[Element::I32], |body, it| body.to(Element::I64, it[0]));
    model.outputs = vec![step(&mut model, long, &[root], None)];
    assert_eq!(try_tuned(&model, &Target::default()).unwrap_err(), [refusal(1, "64-bit results")]);
    let integer_core = Target { features: "+m,+zve32x".parse().unwrap(), ..Target::default() };
    let both = [refusal(0, "floats on a core without zve32f"), refusal(1, "64-bit results")];
    assert_eq!(try_tuned(&model, &integer_core).unwrap_err(), both);
}
