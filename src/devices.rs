//! The `coralnpu` device, a marker that asks for the NPU. Launches run from stubs on a host device.
//!
//! IREE's device attributes have no C API, so they are read and made as text.

use coralnpu_mlir::{Attribute, Module, Operation};

pub const EXECUTABLE_TARGET: &str = r#"#hal.executable.target<"coralnpu", "coralnpu-image">"#;

/// The backend of `--iree-hal-target-backends=llvm-cpu,coralnpu`, where one device stands for both.
pub const EXECUTABLE_TARGET_WITH_HOST: &str =
    r#"#hal.executable.target<"coralnpu", "coralnpu-image-with-host">"#;

/// The module attribute that holds [`Devices`] between the first pass and the last.
pub const ATTRIBUTE: &str = "coralnpu.devices";

const DEVICE_TARGET: &str = "#hal.device.target<";
const BACKEND: &str = "#hal.executable.target<";
const NPU_BACKEND: &str = r#"#hal.executable.target<"coralnpu""#;

/// For a marker that does not say what its stubs are compiled for.
const PORTABLE_STUB_TARGET: &str = concat!(
    r#"#hal.executable.target<"llvm-cpu", "embedded-elf-x86_64", "#,
    r#"{cpu = "generic", native_vector_size = 16, target_triple = "x86_64-unknown-unknown-eabi-elf"}>"#
);

/// The marker. It remembers the `llvm-cpu` target that the user's flags give, in case no host device is named.
pub fn device_target(stub_target: Option<Attribute<'_>>) -> String {
    let stubs = stub_target.map_or(PORTABLE_STUB_TARGET.to_owned(), |target| target.to_string());
    // IREE warns about code for an unnamed CPU, which matters nothing to a stub.
    let stubs = stubs.replace(r#"cpu = """#, r#"cpu = "generic""#);
    format!(r#"{DEVICE_TARGET}"coralnpu", {{stubs = {stubs}}}, [{EXECUTABLE_TARGET}]> : !hal.device"#)
}

/// One `#hal.device.target`.
pub struct DeviceTarget(pub String);

impl DeviceTarget {
    pub fn is_npu(&self) -> bool {
        self.has_id("coralnpu")
    }

    /// Whether this is a `local` device whose only backend is `llvm-cpu`, the one that can call the runtime library.
    pub fn runs_stubs(&self) -> bool {
        let backends = bracketed(&self.0, BACKEND);
        self.has_id("local")
            && !backends.is_empty()
            && backends.iter().all(|it| it[BACKEND.len()..].starts_with("\"llvm-cpu\""))
    }

    /// Whether the NPU is named as a backend of some other device.
    pub fn misuses_npu(&self) -> bool {
        !self.is_npu() && self.0.contains(NPU_BACKEND)
    }

    /// The host device for the stubs of a marker that stands alone.
    pub fn stub_host(&self) -> Self {
        let stubs = bracketed(&self.0, BACKEND).into_iter().find(|target| !target.starts_with(NPU_BACKEND));
        Self(format!(r#"{DEVICE_TARGET}"local", [{}]>"#, stubs.unwrap_or(PORTABLE_STUB_TARGET)))
    }

    /// The targets that this one stands for.
    fn expand(self) -> Vec<Self> {
        let has_host = self.is_npu() && self.0.contains(EXECUTABLE_TARGET_WITH_HOST);
        if has_host { vec![self.stub_host(), self] } else { vec![self] }
    }

    fn has_id(&self, id: &str) -> bool {
        self.0[DEVICE_TARGET.len()..].starts_with(&format!("\"{id}\""))
    }
}

/// A global that holds a device.
pub struct DeviceGlobal<'m> {
    pub op: Operation<'m>,
    pub name: String,
    /// The targets that it chooses from at run time.
    pub targets: Vec<DeviceTarget>,
}

impl<'m> DeviceGlobal<'m> {
    pub fn all(module: &'m Module<'_>) -> Vec<Self> {
        let read = |op: Operation<'m>| {
            op.attribute("type")
                .filter(|ty| op.name() == "util.global" && ty.to_string() == "!hal.device")?;
            let value = op.attribute("initial_value")?.to_string();
            let targets = bracketed(&value, DEVICE_TARGET)
                .into_iter()
                .flat_map(|it| DeviceTarget(it.to_owned()).expand())
                .collect();
            Some(Self { op, name: op.symbol_name()?, targets })
        };
        module.operation().children().into_iter().filter_map(read).collect()
    }

    pub fn set_targets(&self, targets: &[&DeviceTarget]) {
        let typed: Vec<_> = targets.iter().map(|target| format!("{} : !hal.device", target.0)).collect();
        let value = match &typed[..] {
            [only] => only.clone(),
            several => format!("#hal.device.select<[{}]> : !hal.device", several.join(", ")),
        };
        let value = self.op.context().parse_attribute(&value).expect("IREE parses what it printed");
        self.op.set_attribute("initial_value", value);
    }
}

/// The devices of a compilation that names the NPU.
pub struct Devices {
    /// The names of the globals that are the NPU and nothing else.
    pub npus: Vec<String>,
    /// The same for the host. A global that selects between the two is in neither list.
    pub hosts: Vec<String>,
    pub has_host: bool,
}

impl Devices {
    pub fn read(module: &Module<'_>) -> Option<Self> {
        let entry = module.operation().attribute(ATTRIBUTE)?;
        let names = |key| {
            let names = entry.get(key).and_then(Attribute::as_array).unwrap_or_default();
            names.into_iter().filter_map(Attribute::as_string).collect()
        };
        Some(Self { npus: names("npus"), hosts: names("hosts"), has_host: entry.get("has_host")?.as_bool()? })
    }

    pub fn write(&self, module: &Module<'_>) {
        let context = module.context();
        let names = |names: &[String]| context.array(names.iter().map(|name| context.string(name)));
        let entries = [
            ("npus", names(&self.npus)),
            ("hosts", names(&self.hosts)),
            ("has_host", context.bool(self.has_host)),
        ];
        module.operation().set_attribute(ATTRIBUTE, context.dictionary(&entries));
    }
}

/// Each piece of `text` from an `opening`, which ends in `<`, to its matching `>`.
fn bracketed<'t>(text: &'t str, opening: &str) -> Vec<&'t str> {
    let piece = |(start, _)| {
        let (mut depth, mut quoted, mut previous) = (0, false, 0);
        // MLIR prints a quote inside a string as `\22`.
        let length = text.as_bytes()[start..].iter().position(|&byte| {
            let closes = byte == b'>' && previous != b'-' && !quoted;
            quoted ^= byte == b'"';
            depth += i32::from(byte == b'<' && !quoted) - i32::from(closes);
            previous = byte;
            closes && depth == 0
        })?;
        Some(&text[start..=start + length])
    };
    text.match_indices(opening).filter_map(piece).collect()
}
