//! The platform's two devices. Each is also its own description and its only memory.

use crate::error::{Code, Result};

pub const PLATFORM: &str = "iree_coralnpu";

#[derive(Debug, PartialEq)]
pub struct Device {
    pub id: i32,
    pub kind: &'static str,
    pub description: &'static str,
}

pub static HOST: Device = Device { id: 0, kind: "cpu", description: "CoralNpuDevice(id=0, kind=cpu)" };
pub static NPU: Device =
    Device { id: 1, kind: "coralnpu", description: "CoralNpuDevice(id=1, kind=coralnpu)" };
pub static ALL: [&Device; 2] = [&HOST, &NPU];

impl Device {
    pub fn with_id(id: i64) -> Result<&'static Self> {
        let found = ALL.into_iter().find(|device| i64::from(device.id) == id);
        found.ok_or_else(|| Code::InvalidArgument.because(format!("there is no device {id}, only 0 and 1")))
    }

    /// A list of this device alone, which the caller may keep.
    pub fn alone(&self) -> &'static [&'static Self] {
        std::slice::from_ref(&ALL[self.id as usize])
    }
}
