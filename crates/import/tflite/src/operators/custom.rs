//! The options of a custom operator.

use coralnpu_layers::{Fault, Result};
use flexbuffers::Reader;

use crate::import::Call;

/// A FlexBuffer's map from names to numbers.
pub struct Attributes<'b>(&'b [u8]);

impl<'b> Attributes<'b> {
    pub fn of(call: &Call<'b>) -> Self {
        Self(&call.operator.custom_options)
    }

    pub fn integer(&self, name: &str) -> Result<i64> {
        let value = self.get(name)?.as_i64();
        i32::try_from(value)
            .map(i64::from)
            .map_err(|_| Fault::invalid(format!("its option {name} is {value}")))
    }

    fn get(&self, name: &str) -> Result<Reader<&'b [u8]>> {
        let value = Reader::get_root(self.0).and_then(|root| root.get_map()?.index(name));
        value.map_err(|_| Fault::invalid(format!("it lacks the option {name}")))
    }
}
