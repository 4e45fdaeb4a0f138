//! Gives a source file another name in the locations of a program.

use std::collections::HashMap;
use std::ffi::c_void;

use crate::support::string_ref;
use crate::{Location, Operation, Value, sys};

struct Renaming<'a, 'm> {
    from: &'a str,
    to: &'a str,
    /// Locations share their parts, so each is visited once.
    renamed: HashMap<*const c_void, Location<'m>>,
}

impl Operation<'_> {
    /// Replaces the file `from` by `to` in this operation and in all that it holds.
    pub fn rename_file(self, from: &str, to: &str) {
        let mut renaming = Renaming { from, to, renamed: HashMap::new() };
        for op in self.walk() {
            op.set_location(renaming.location(op.location()));
            op.blocks().into_iter().flat_map(|block| block.arguments()).for_each(|it| renaming.argument(it));
        }
    }
}

impl<'m> Renaming<'_, 'm> {
    fn argument(&mut self, argument: Value<'m>) {
        // SAFETY: the value is a live argument of a block.
        unsafe {
            let location = self.location(Location::wrap(sys::mlirValueGetLocation(argument.raw)));
            sys::mlirBlockArgumentSetLocation(argument.raw, location.raw);
        }
    }

    fn location(&mut self, location: Location<'m>) -> Location<'m> {
        if let Some(&renamed) = self.renamed.get(&location.raw.ptr) {
            return renamed;
        }
        let renamed = self.rebuild(location);
        self.renamed.insert(location.raw.ptr, renamed);
        renamed
    }

    fn rebuild(&mut self, location: Location<'m>) -> Location<'m> {
        let raw = location.raw;
        let parts: Vec<_> = location.parts().into_iter().map(|part| self.location(part).raw).collect();
        // SAFETY: each getter follows the test for its kind, whose parts are as `parts` gives them. The context
        // copies names and lists.
        Location::wrap(unsafe {
            let context = sys::mlirLocationGetContext(raw);
            if let Some(position) = location.own_position().filter(|position| position.file == self.from) {
                sys::mlirLocationFileLineColGet(context, string_ref(self.to), position.line, position.column)
            } else if sys::mlirLocationIsAName(raw) {
                sys::mlirLocationNameGet(
                    context,
                    sys::mlirIdentifierStr(sys::mlirLocationNameGetName(raw)),
                    parts[0],
                )
            } else if sys::mlirLocationIsACallSite(raw) {
                let caller = self.location(Location::wrap(sys::mlirLocationCallSiteGetCaller(raw)));
                sys::mlirLocationCallSiteGet(parts[0], caller.raw)
            } else if sys::mlirLocationIsAFused(raw) {
                let metadata = sys::mlirLocationFusedGetMetadata(raw);
                sys::mlirLocationFusedGet(context, parts.len() as isize, parts.as_ptr(), metadata)
            } else {
                raw
            }
        })
    }
}
