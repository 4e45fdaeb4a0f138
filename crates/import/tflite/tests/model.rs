//! The reader and the writer, on the example model, which TFLite's own Python schema wrote.

use coralnpu_tflite::{Activation, Code, Element, Error, Model, Operator, Tensor};

const DIGITS: &[u8] = include_bytes!("../../../../examples/digits/digits.tflite");

#[test]
fn operators_have_their_names_shapes_and_options() {
    let model = Model::read(DIGITS).unwrap();
    let main = model.main();
    let first = &main.operators[0];
    assert_eq!((first.builtin(), first.options().activation), (Some("CONV_2D"), Activation::Relu));
    assert_eq!(main.operators.last().unwrap().name(), "ARG_MAX");
    assert_eq!(main.input(first, 0).unwrap().shape, [1, 8, 8, 1]);
    let weights = main.input(first, 1).unwrap();
    assert_eq!(weights.element, Element::I8);
    assert_eq!(weights.quantization.as_ref().unwrap().scales.len(), weights.shape[0]);
    assert_eq!(weights.reals().unwrap().len(), weights.elements());
}

#[test]
fn an_edited_model_is_read_back() {
    let mut model = Model::read(DIGITS).unwrap();
    let main = &mut model.subgraphs[0];
    let mut constant = Tensor::new("added".into(), Element::I4, vec![3]);
    constant.data = vec![0x8f, 0x07].into();
    let constant = main.add(constant);
    main.operators.push(Operator::new(Code::named("Mine"), &[constant], &[0]));
    main.operators.push(Operator::new(Code::named("GELU"), &[constant], &[0]));

    let file = model.write().unwrap();
    let again = Model::read(&file).unwrap();
    assert_eq!(again.main().tensors, model.main().tensors);
    assert_eq!(again.main().tensors[constant].integers().unwrap(), [-1, -8, 7]);
    let summary = |it: &Operator| (it.name().into_owned(), it.inputs.clone(), it.options().clone());
    assert!(again.main().operators.iter().map(summary).eq(model.main().operators.iter().map(summary)));
}

#[test]
fn a_file_cut_short_is_refused() {
    for length in (8..DIGITS.len() - 16).step_by(37) {
        assert!(matches!(Model::read(&DIGITS[..length]), Err(Error::Damaged(_))), "{length}");
    }
}

#[test]
fn a_damaged_file_is_refused_or_stays_consistent() {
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
        for tensor in &model.main().tensors {
            assert!(tensor.reals().is_none_or(|values| values.len() == tensor.elements()));
        }
        assert_eq!(
            Model::read(&model.write().unwrap()).unwrap().main().operators.len(),
            model.main().operators.len()
        );
    }
    assert!(refused > 100, "{refused}");
}
