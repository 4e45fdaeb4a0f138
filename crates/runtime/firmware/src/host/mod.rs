//! The form that a host CPU drives: the model as C, the driver, its port for the simulator, and an example.

mod commands;
mod header;

use std::fmt::Display;

use coralnpu_image::Image;
use coralnpu_target::MemoryMap;

use self::commands::Commands;
pub use self::header::tensors;
use crate::{Error, File, Firmware, Port, c};

pub const DRIVER_HEADER: &str = "coralnpu_driver.h";

/// The same for every model.
const SHARED: [(&str, &str); 5] = [
    (DRIVER_HEADER, include_str!("../../c/coralnpu_driver.h")),
    ("coralnpu_driver.c", include_str!("../../c/coralnpu_driver.c")),
    ("coralnpu_simulator.h", include_str!("../../c/coralnpu_simulator.h")),
    ("coralnpu_simulator.c", include_str!("../../c/coralnpu_simulator.c")),
    ("CMakeLists.txt", include_str!("../../c/CMakeLists.txt")),
];

pub struct HostForm {
    pub files: Vec<File>,
    /// The kernels, and the commands that run them.
    pub code_bytes: usize,
    /// That, the constants, and what the state starts as.
    pub flash_bytes: usize,
}

pub fn form(firmware: &Firmware) -> Result<HostForm, Error> {
    let Firmware { name, image, .. } = *firmware;
    let (commands, system) = (Commands::new(image), system(image)?);
    let fill = firmware.state.first().copied().unwrap_or(0);
    let mut initial_state = Vec::new();
    if firmware.state.iter().any(|&byte| byte != fill) {
        initial_state = firmware.state.to_vec();
        initial_state.resize(firmware.state_bytes() as usize, 0);
    }
    let row = |it: &Port| format!("    {{{}, {}, {}}},\n", c::string(&it.name), it.arena_offset, it.bytes);
    let names: [(_, &dyn Display); 2] = [("name", &name), ("NAME", &name.to_ascii_uppercase())];
    let source = c::fill(
        include_str!("../../c/model.c.in"),
        &[
            names[0],
            names[1],
            ("tensors", &firmware.inputs.iter().chain(&firmware.outputs).map(row).collect::<String>()),
            ("system", &c::words(&system, 1)),
            ("system_bytes", &system.len()),
            ("commands", &commands.text),
            ("code", &c::words(&commands.code, 4)),
            ("initial_state", &c::words(&initial_state, 8)),
            ("has_initial_state", &u8::from(!initial_state.is_empty())),
            ("state_fill", &fill),
            ("constants", &c::words(image.constants, 8)),
            ("constants_bytes", &image.constants.len()),
            ("control_block", &format!("{:#x}", MemoryMap::from(image.memory).control_block())),
        ],
    );
    let own = [
        (format!("{name}.h"), header::text(firmware, system.len())),
        (format!("{name}.c"), source),
        (format!("{name}_example.c"), c::fill(include_str!("../../c/example.c.in"), &names)),
    ];
    let files = own.into_iter().chain(SHARED.map(|(name, text)| (name.into(), text.into())));
    let code_bytes = commands.code.len() + 4 * commands.words;
    Ok(HostForm {
        files: files.map(|(name, text)| (name, text.into_bytes())).collect(),
        code_bytes,
        flash_bytes: code_bytes + image.constants.len() + initial_state.len(),
    })
}

/// The simulator learns the chip and board from an image with nothing else in it, which stays readable.
pub fn system(image: &Image<&[u8]>) -> Result<Vec<u8>, coralnpu_image::Error> {
    let empty = Image {
        memory: image.memory,
        board: image.board,
        bindings: Vec::new(),
        constants: Vec::new(),
        arena_bytes: 0,
        kernels: Vec::new(),
        commands: Vec::new(),
    };
    empty.to_bytes()
}
