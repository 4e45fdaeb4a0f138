//! Signal operators whose options, shapes and tables are drawn at random, from sound ones to absurd ones.

use coralnpu_tflite::Element as E;
use coralnpu_tflite::{Code, Model, Operator, Request, Tensor, import};
use fastrand::Rng;

const DIGITS: &[u8] = include_bytes!("../../../../examples/digits/digits.tflite");

const OPTIONS: &str = "alternate_one_minus_smoothing alternate_smoothing clamping delay_length end_index fft_length \
    frame_size frame_step input_correction_bits min_signal_remaining num_channels one_minus_smoothing output_scale \
    prefill shift smoothing smoothing_bits snr_shift spectral_subtraction_bits stacker_left_context \
    stacker_right_context stacker_step start_index";

/// The types of each operator's inputs and results.
const OPERATORS: &[(&str, &[E], &[E])] = &[
    ("RFFT2D", &[E::F32, E::I32], &[E::COMPLEX]),
    ("SignalDelay", &[E::I16], &[E::I16]),
    ("SignalEnergy", &[E::I16], &[E::U32]),
    ("SignalFftAutoScale", &[E::I16], &[E::I16, E::I32]),
    ("SignalFilterBank", &[E::U32, E::I16, E::I16, E::I16, E::I16, E::I16], &[E::U64]),
    ("SignalFilterBankLog", &[E::U32], &[E::I16]),
    ("SignalFilterBankSpectralSubtraction", &[E::U32], &[E::U32, E::U32]),
    ("SignalFilterBankSquareRoot", &[E::U64, E::I32], &[E::U32]),
    ("SignalFramer", &[E::I16], &[E::I16, E::BOOL]),
    ("SignalIrfft", &[E::I32], &[E::I32]),
    ("SignalOverlapAdd", &[E::I16], &[E::I16]),
    ("SignalPCAN", &[E::U32, E::U32, E::I16], &[E::U32]),
    ("SignalRfft", &[E::I16], &[E::I16]),
    ("SignalStacker", &[E::I16], &[E::I16, E::BOOL]),
    ("SignalWindow", &[E::I16, E::I16], &[E::I16]),
];

fn number(rng: &mut Rng) -> i64 {
    let odd = [-1, 31, 32, 125, 32767, 1 << 16, 1 << 29, 1 << 30, i32::MAX.into(), i32::MIN.into(), i64::MAX];
    if rng.u8(..8) == 0 { odd[rng.usize(..odd.len())] } else { [0, 1, 2, 2, 2, 4, 6, 6][rng.usize(..8)] }
}

fn tensor(rng: &mut Rng, element: E, is_constant: bool) -> Tensor<'static> {
    let element = if rng.u8(..30) == 0 { E::F32 } else { element };
    let most = if is_constant { 125 } else { i32::MAX.into() };
    let shape = (0..[0, 1, 1, 1, 1, 1, 1, 2, 3][rng.usize(..9)]).map(|_| number(rng).clamp(0, most) as usize);
    let mut tensor = Tensor::new(String::new(), element, shape.collect());
    if is_constant {
        let bytes = element.bits().unwrap() / 8;
        tensor.data =
            (0..tensor.elements()).flat_map(|_| number(rng).to_le_bytes().into_iter().take(bytes)).collect();
    }
    tensor
}

#[test]
fn any_options_and_shapes_import_or_are_refused() {
    let (mut rng, mut model) = (Rng::with_seed(0), Model::read(DIGITS).unwrap());
    model.signatures.clear();
    for &(name, inputs, results) in OPERATORS {
        let mut imported = 0;
        for _ in 0..3000 {
            let graph = &mut model.subgraphs[0];
            graph.tensors = inputs
                .iter()
                .enumerate()
                .map(|(index, &element)| {
                    let is_constant = rng.u8(..8) < if index == 0 { 1 } else { 7 };
                    tensor(&mut rng, element, is_constant)
                })
                .collect();
            graph.inputs = (0..inputs.len()).filter(|&it| !graph.tensors[it].is_constant()).collect();
            // With a dynamic batch, a result may have any shape.
            let result = |&element| Tensor { dynamic: vec![0], ..tensor(&mut rng, element, false) };
            graph.tensors.extend(results.iter().map(result));
            graph.outputs = (inputs.len()..graph.tensors.len()).collect();
            let mut options = flexbuffers::Builder::default();
            let mut map = options.start_map();
            OPTIONS.split_whitespace().for_each(|name| map.push(name, number(&mut rng)));
            map.end_map();
            let mut operator =
                Operator::new(Code::named(name), &Vec::from_iter(0..inputs.len()), &graph.outputs);
            operator.custom_options = options.take_buffer();
            graph.operators = vec![operator];
            imported += usize::from(import(&model, &Request::default()).is_ok());
        }
        assert!(imported > 0, "{name}");
    }
}
