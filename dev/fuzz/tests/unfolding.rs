//! Small files that would take gigabytes, or hours, are refused at a limit.

use coralnpu_ktir::ir::Module;
use coralnpu_ktir::read::read;
use coralnpu_ktir::run::{Argument, Number, Outcome, run};
use coralnpu_onnx::{Function, Graph, Node};
use coralnpu_tflite::{Code, Element, Model, Operator, Request, Tensor};

const MODEL: &[u8] = include_bytes!("../seeds/tflite/mul_int8.tflite");

#[track_caller]
fn assert_refused<T>(outcome: Result<T, impl ToString>, cause: &str) {
    let error = outcome.err().expect("it is accepted").to_string();
    assert!(error.contains(cause), "{error:.500}");
}

fn pic(text: &str) -> Result<String, coralnpu_pic::Error> {
    coralnpu_pic::to_mlir("f.pic", text, Default::default())
}

#[test]
fn pic_long_constant_used_often() {
    let function =
        |index| format!("def f{index}() {{ s = \"{}\"\n{} }}\n", "a".repeat(1024), "t(s)\n".repeat(1024));
    let program = |functions| (0..functions).map(function).collect::<String>() + "def t(string s) {}";
    pic(&program(4)).unwrap();
    assert_refused(pic(&program(5)), "limit of 4194304");
}

#[test]
fn pic_long_name() {
    assert_refused(pic(&format!("{} = 1", "a".repeat(1025))), "limit of 1024");
}

/// Imports the model with these tensors after its own, and with the operators that `make` gives for their indices.
fn tflite(tensors: Vec<Tensor>, make: impl Fn(&[usize]) -> Vec<Operator>) -> Result<(), String> {
    let mut model = Model::read(MODEL).unwrap();
    let main = &mut model.subgraphs[0];
    let added = Vec::from_iter(main.tensors.len()..main.tensors.len() + tensors.len());
    main.operators.extend(make(&added));
    main.tensors.extend(tensors);
    coralnpu_tflite::import(&model, &Request::default()).map(drop).map_err(|error| error.to_string())
}

#[test]
fn tflite_weights_shared_by_many_tensors() {
    let weights = vec![1; 1 << 20];
    let tensor =
        Tensor { data: weights[..].into(), ..Tensor::new(String::new(), Element::I32, vec![1 << 18]) };
    let shape = Tensor::new(String::new(), Element::I32, vec![1]);
    let operators = |added: &[usize]| {
        added[1..].iter().map(|&it| Operator::new(Code::named("SHAPE"), &[it], &added[..1])).collect()
    };
    assert_refused(tflite([vec![shape], vec![tensor; 300]].concat(), operators), "limit of 256 MiB");
}

#[test]
fn tflite_constant_that_one_operator_takes_often() {
    let part = Tensor {
        data: (0..1 << 16).map(|it| it as u8).collect(),
        ..Tensor::new(String::new(), Element::I8, vec![1 << 16])
    };
    let operators = |added: &[usize]| {
        vec![Operator::new(Code::named("CONCATENATION"), &vec![added[0]; 1 << 14], &added[1..])]
    };
    let whole = Tensor::new(String::new(), Element::I8, vec![1 << 30]);
    assert_refused(tflite(vec![part, whole], operators), "limit of 256 MiB");
}

#[test]
fn tflite_large_tensor() {
    let mut model = Model::read(MODEL).unwrap();
    let main = &mut model.subgraphs[0];
    main.tensors[main.inputs[0]].shape = vec![1 << 15, (1 << 15) + 1];
    assert_refused(coralnpu_tflite::import(&model, &Request::default()), "limit of 1073741824 elements");
}

#[test]
fn tflite_lstm_of_many_units_without_weights() {
    let mut model =
        Model::read(include_bytes!("../seeds/tflite/unidirectional_sequence_lstm_int8.tflite")).unwrap();
    let main = &mut model.subgraphs[0];
    let weights = &mut main.tensors[main.operators[0].inputs[2].unwrap()];
    (weights.shape, weights.data) = (vec![1 << 25, 0], Default::default());
    assert_refused(coralnpu_tflite::import(&model, &Request::default()), "limit of 65536");
}

#[test]
fn tflite_subgraph_that_calls_itself() {
    let mut model = Model::read(MODEL).unwrap();
    let main = &mut model.subgraphs[0];
    main.tensors.push(Tensor { data: vec![1].into(), ..Tensor::new(String::new(), Element::BOOL, vec![]) });
    let branch = Operator::new(
        Code::named("IF"),
        &[&[main.tensors.len() - 1], &main.inputs[..]].concat(),
        &main.outputs,
    );
    main.operators = vec![branch; 2];
    assert_refused(coralnpu_tflite::import(&model, &Request::default()), "nested more than 16 deep");
}

#[test]
fn onnx_large_node_called_often() {
    let call = |name: &str| Node { op_type: name.into(), ..Node::default() };
    let large = Node { name: "a".repeat(100_000), ..call("Relu") };
    let model = coralnpu_onnx::Model {
        graph: Some(Graph { node: vec![call("F"); 3000], ..Graph::default() }),
        functions: vec![Function { name: "F".into(), node: vec![large], domain: String::new() }],
        ..Default::default()
    };
    let file = prost::Message::encode_to_vec(&model);
    assert_refused(coralnpu_check::operators::read_onnx(file), "limit of 256 MiB");
}

#[test]
fn onnx_many_empty_parts() {
    let field = |contents: Vec<u8>, &number: &u32| {
        let mut encoded = Vec::new();
        prost::encoding::bytes::encode(number, &contents, &mut encoded);
        encoded
    };
    // The numbers of the fields that lead from the model to a list.
    let nodes_of_a_body = &[7, 1, 5, 6, 1][..];
    let (attributes_in_a_function, dimensions) = (&[25, 7, 5][..], &[7, 13, 2, 1, 2, 1][..]);
    for fields in [nodes_of_a_body, attributes_in_a_function, dimensions] {
        let (list, outer) = fields.split_last().unwrap();
        let file = outer.iter().rev().fold(field(Vec::new(), list).repeat(1 << 22), field);
        assert_refused(coralnpu_onnx::Model::read(&file[..]), "limit of 4194304");
    }
}

fn ktir(aliases: &str, grid: usize, body: &str) -> coralnpu_ktir::Result<Module> {
    read(&format!(
        "{aliases}\nfunc.func @k(%p: index) attributes {{grid = [{grid}]}} {{
        %v = ktdp.construct_memory_view %p, sizes: [1], strides: [1]
            {{memory_space = #ktdp.memory_space<global>}} : memref<1xf32>\n{body}\nreturn }}"
    ))
}

fn tile(subscript: &str, attributes: &str) -> String {
    format!(
        "ktdp.construct_access_tile %v[{subscript}] {{{attributes}}} : memref<1xf32> -> !ktdp.access_tile<1xindex>"
    )
}

#[test]
fn ktir_aliases_of_aliases() {
    let doubled =
        |levels| (0..levels).map(|it| format!("#a{} = [#a{it}, #a{it}]\n", it + 1)).collect::<String>();
    ktir(&format!("#a0 = 1\n{}", doubled(10)), 1, "").unwrap();
    assert_refused(ktir(&format!("#a0 = 1\n{}", doubled(30)), 1, ""), "limit of 64 MiB");
}

#[test]
fn ktir_long_name() {
    assert_refused(
        ktir("", 1, &format!("%{} = arith.constant 1 : index", "a".repeat(1025))),
        "limit of 1024",
    );
}

#[test]
fn ktir_base_map_that_multiplies_its_subscripts() {
    let map = format!("base_map = affine_map<(d) -> ({})>", ["d"; 200].join(" + "));
    assert_refused(ktir("", 1, &tile(&["%p"; 200].join(" + "), &map)), "too many operators");
}

#[test]
fn ktir_costly_set_of_many_points() {
    let sum = ["d"; 200].join(" + ");
    let set = format!("access_tile_set = affine_set<(d) : (d >= 0, d <= 8000000, ({sum}) mod 7 == 0)>");
    assert_refused(ktir("", 1, &tile("0", &set)), "limit of 8388608 points");
}

fn interpret(module: &Module) -> coralnpu_ktir::Result<Outcome> {
    run(&module.functions[0], vec![Some(Argument::Scalar(Number::Integer(0)))], &Default::default())
}

#[test]
fn ktir_many_values_on_many_cores() {
    let module = ktir("", 4096, &"arith.constant 1 : index\n".repeat(4096)).unwrap();
    assert_refused(interpret(&module), "limit of 16777216 values");
}

#[test]
fn ktir_many_large_constants() {
    let module = ktir("", 1, &"arith.constant dense<0> : tensor<4096x4096xi64>\n".repeat(9)).unwrap();
    assert_refused(interpret(&module), "limit of 134217728 elements");
}

#[test]
fn ktir_many_arguments() {
    let function = |count| {
        let arguments: Vec<_> = (0..count).map(|index| format!("%a{index}: index")).collect();
        read(&format!("func.func @k({}) {{ return }}", arguments.join(", ")))
    };
    function(1024).unwrap();
    assert_refused(function(1025), "limit of 1024");
}

#[test]
fn ktir_long_text() {
    assert_refused(ktir("", 1, &" ".repeat(16 << 20)), "limit of 16 MiB");
}

#[test]
fn ktir_tensor_of_many_scalars() {
    let joined = format!("tensor.from_elements {} : tensor<1025xindex>", ["%p"; 1025].join(", "));
    let module = ktir("", 1, &joined).unwrap();
    assert_refused(coralnpu_ktir_lower::lower(&module.functions[0], "k.mlir"), "limit of 1024");
}
