//! The reader and the importer, on the example model, which TFLite's own Python schema wrote.

use coralnpu_tflite::{Activation, Code, Element, Error, Model, Request, import, operators};

const DIGITS: &[u8] = include_bytes!("../../../../examples/digits/digits.tflite");

#[test]
fn operators_have_their_names_shapes_and_options() {
    let model = Model::read(DIGITS).unwrap();
    let main = model.main();
    let first = &main.operators[0];
    assert_eq!((first.builtin(), first.options.activation), (Some("CONV_2D"), Activation::Relu));
    assert_eq!(main.operators.last().unwrap().name(), "ARG_MAX");
    assert_eq!(main.input(first, 0).unwrap().shape, [1, 8, 8, 1]);
    let weights = main.input(first, 1).unwrap();
    assert_eq!(weights.element, Element::I8);
    assert_eq!(weights.quantization.as_ref().unwrap().scales.len(), weights.shape[0]);
    assert_eq!(weights.data.len(), weights.elements());
}

#[test]
fn a_file_cut_short_is_refused() {
    for length in (8..DIGITS.len() - 16).step_by(37) {
        assert!(matches!(Model::read(&DIGITS[..length]), Err(Error::Damaged(_))), "{length}");
    }
}

#[test]
fn a_damaged_file_is_imported_or_refused_without_a_panic() {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut refused = 0;
    for _ in 0..4000 {
        let mut file = DIGITS.to_vec();
        for _ in 0..rng.usize(1..20) {
            file[rng.usize(8..DIGITS.len())] = rng.u8(..);
        }
        let Ok(model) = Model::read(&file) else {
            refused += 1;
            continue;
        };
        _ = import(&model, &Request::default());
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn any_operator_on_any_tensors_is_imported_or_refused_without_a_panic() {
    let (mut rng, names, mut imported) = (fastrand::Rng::with_seed(0), Vec::from_iter(operators()), 0);
    let elements =
        [Element::I8, Element::U8, Element::I16, Element::I32, Element::I64, Element::F32, Element::BOOL];
    for _ in 0..20_000 {
        let mut model = Model::read(DIGITS).unwrap();
        let graph = &mut model.subgraphs[0];
        let (tensors, element) = (graph.tensors.len(), rng.choice(elements).unwrap());
        let mut operator = graph.operators[rng.usize(..graph.operators.len())].clone();
        operator.code = Code::named(rng.choice(&names).unwrap());
        operator.options.numbers = [0, 1].map(|_| rng.i32(-2..4));
        operator.options.flags = [0, 1].map(|_| rng.bool());
        operator.inputs.resize(rng.choice([1, 1, 2, 2, 3, 4, 5, 24]).unwrap(), None);
        for input in &mut operator.inputs {
            *input = if input.is_none() || rng.u8(..3) == 0 { Some(rng.usize(..tensors)) } else { *input };
        }
        for tensor in &mut graph.tensors {
            match (rng.u8(..12), &mut tensor.quantization) {
                (0, _) => {
                    (tensor.shape, tensor.data) =
                        ((0..rng.u8(..5)).map(|_| rng.usize(..4)).collect(), Default::default())
                }
                (1, Some(it)) => it.scales[0] = f32::from_bits(rng.u32(..)),
                (2, Some(it)) => it.zero_points[0] = rng.i64(..) >> rng.u8(..64),
                (3..6, _) => {
                    let numbers: Vec<_> = (0..rng.u8(..9))
                        .map(|_| rng.i32(-2..5) << rng.choice([0, 0, 0, 28]).unwrap())
                        .collect();
                    (tensor.element, tensor.shape, tensor.quantization) =
                        (Element::I32, vec![numbers.len()], None);
                    tensor.data = numbers.into_iter().flat_map(i32::to_le_bytes).collect();
                }
                _ => {}
            }
            tensor.element = if tensor.is_constant() { tensor.element } else { element };
        }
        graph.inputs = operator
            .inputs
            .iter()
            .flatten()
            .copied()
            .filter(|&it| !graph.tensors[it].is_constant())
            .collect();
        graph.tensors[operator.outputs[0]].shape.clear();
        (graph.outputs, graph.operators) = (operator.outputs.clone(), vec![operator]);
        imported += usize::from(import(&model, &Request::default()).is_ok());
    }
    assert!(imported > 1000, "{imported}");
}
