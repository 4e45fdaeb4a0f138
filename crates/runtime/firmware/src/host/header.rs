//! `NAME.h`: the sizes of a model's buffers, its functions and its tensors.

use crate::{Firmware, Port, Quantisation, c};

pub fn text(firmware: &Firmware, system_bytes: usize) -> String {
    let name = firmware.name;
    c::fill(
        include_str!("../../c/model.h.in"),
        &[
            ("name", &name),
            ("NAME", &name.to_ascii_uppercase()),
            ("arena_bytes", &firmware.arena_bytes()),
            ("state_bytes", &firmware.state_bytes()),
            ("inputs", &firmware.inputs.len()),
            ("outputs", &firmware.outputs.len()),
            ("system_bytes", &system_bytes),
            ("tensors", &tensors(firmware)),
        ],
    )
}

/// The constants and the accessor of each input and result.
pub fn tensors(firmware: &Firmware) -> String {
    let name = firmware.name;
    let sides = [("input", &firmware.inputs), ("output", &firmware.outputs)];
    let tensors = sides.into_iter().flat_map(|(side, ports)| {
        ports
            .iter()
            .enumerate()
            .map(move |(index, port)| tensor(name, &format!("{name}_{side}{index}"), port))
    });
    tensors.collect()
}

fn tensor(name: &str, symbol: &str, port: &Port) -> String {
    let (upper, (ty, element_bytes)) = (symbol.to_ascii_uppercase(), c::element(&port.dtype));
    let quantisation = port.quantisation.map(|Quantisation { scale, zero_point }| {
        c::fill(
            include_str!("../../c/quantisation.h.in"),
            &[("TENSOR", &upper), ("scale", &format!("{:?}", scale as f32)), ("zero_point", &zero_point)],
        )
    });
    // C has no empty initialiser.
    let shape = if port.shape.is_empty() { &[1] } else { &port.shape[..] };
    c::fill(
        include_str!("../../c/tensor.h.in"),
        &[
            ("name", &name),
            ("tensor", &symbol),
            ("TENSOR", &upper),
            ("label", &c::string(&port.name)),
            ("dtype", &c::string(&port.dtype)),
            ("rank", &port.shape.len()),
            ("shape", &shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")),
            ("count", &(port.bytes / element_bytes)),
            ("bytes", &port.bytes),
            ("quantisation", &quantisation.unwrap_or_default()),
            ("type", &ty),
            ("offset", &port.arena_offset),
        ],
    )
}
