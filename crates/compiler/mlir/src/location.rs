//! Source locations, and the diagnostics that are reported at them.

use std::fmt;

use crate::support::{c_string, handle, string_of};
use crate::sys;

handle!(
    /// Where an operation came from.
    Location,
    sys::MlirLocation
);

/// A place in a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// An error for the user.
pub struct Diagnostic<'m> {
    pub location: Location<'m>,
    pub message: String,
}

impl Diagnostic<'_> {
    pub fn emit(&self) {
        // SAFETY: the location is live, and IREE copies the message.
        unsafe { sys::mlirEmitError(self.location.raw, c_string(&self.message).as_ptr()) }
    }
}

impl<'m> Location<'m> {
    pub fn error(self, message: impl Into<String>) -> Diagnostic<'m> {
        Diagnostic { location: self, message: message.into() }
    }

    pub fn emit_warning(self, message: &str) {
        // SAFETY: the location is live, and IREE copies the message.
        unsafe { sys::mlirEmitWarning(self.raw, c_string(message).as_ptr()) }
    }

    pub fn emit_remark(self, message: &str) {
        // SAFETY: the location is live, and IREE copies the message.
        unsafe { sys::mlirEmitRemark(self.raw, c_string(message).as_ptr()) }
    }

    /// The first name that the location holds. Callers are left out: they do not name the operation.
    pub fn name(self) -> Option<String> {
        self.find(&Self::own_name)
    }

    /// Its own name, or else those of its parts.
    pub fn names(self) -> Vec<String> {
        self.own_name()
            .map_or_else(|| self.parts().into_iter().flat_map(Self::names).collect(), |it| vec![it])
    }

    fn own_name(self) -> Option<String> {
        // SAFETY: the getter follows the test for its kind.
        unsafe {
            sys::mlirLocationIsAName(self.raw)
                .then(|| string_of(sys::mlirIdentifierStr(sys::mlirLocationNameGetName(self.raw))))
                .filter(|name| !name.is_empty())
        }
    }

    /// The first place in a file that the location holds.
    pub fn first_position(self) -> Option<Position> {
        self.find(&Self::own_position)
    }

    /// The same as `file:line:column`.
    pub fn position(self) -> Option<String> {
        self.first_position().map(|position| position.to_string())
    }

    pub(crate) fn own_position(self) -> Option<Position> {
        // SAFETY: the getters follow the test for their kind.
        unsafe {
            sys::mlirLocationIsAFileLineColRange(self.raw).then(|| Position {
                file: string_of(sys::mlirIdentifierStr(sys::mlirLocationFileLineColRangeGetFilename(
                    self.raw,
                ))),
                line: sys::mlirLocationFileLineColRangeGetStartLine(self.raw) as u32,
                column: sys::mlirLocationFileLineColRangeGetStartColumn(self.raw) as u32,
            })
        }
    }

    fn find<T>(self, read: &dyn Fn(Self) -> Option<T>) -> Option<T> {
        read(self).or_else(|| self.parts().into_iter().find_map(|part| part.find(read)))
    }

    /// All but a call site's caller.
    pub(crate) fn parts(self) -> Vec<Self> {
        // SAFETY: each getter follows the test for its kind, and the buffer holds every fused location.
        unsafe {
            if sys::mlirLocationIsAName(self.raw) {
                vec![Self::wrap(sys::mlirLocationNameGetChildLoc(self.raw))]
            } else if sys::mlirLocationIsACallSite(self.raw) {
                vec![Self::wrap(sys::mlirLocationCallSiteGetCallee(self.raw))]
            } else if sys::mlirLocationIsAFused(self.raw) {
                let mut parts = vec![self.raw; sys::mlirLocationFusedGetNumLocations(self.raw) as usize];
                sys::mlirLocationFusedGetLocations(self.raw, parts.as_mut_ptr());
                parts.into_iter().map(Self::wrap).collect()
            } else {
                Vec::new()
            }
        }
    }
}
