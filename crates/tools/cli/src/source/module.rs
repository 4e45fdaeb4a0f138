//! A module that is already compiled.

use super::{Format, Handler, Kind};
use crate::formats::vmfb;

pub(super) static HANDLER: Handler = Handler {
    format: Format::Module,
    extension: "vmfb",
    kind: Kind::Binary {
        description: "a compiled module",
        has_magic: vmfb::has_magic,
        takes_batch: false,
        check: |source| vmfb::verify(&source.bytes).map_err(|cause| source.error(cause)),
        import: None,
        blame: None,
    },
};
