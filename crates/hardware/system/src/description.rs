//! The keys of a file as they are written, and how a file takes the rest from its base.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use crate::{BuiltIn, Fault};

/// A value and its place in the file. One that comes from the base has no place.
pub type Key<T> = Option<Spanned<T>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    base: Key<String>,
    pub name: Key<String>,
    pub clock_mhz: Key<f64>,
    pub features: Key<String>,
    pub itcm_kib: Key<i64>,
    pub dtcm_kib: Key<i64>,
    pub kernel_bytes: Key<i64>,
    pub requests_in_flight: Key<i64>,
    pub dma_engine: Key<bool>,
    pub fetch_by_dma: Key<bool>,
    pub weights: Key<String>,
    pub arena: Key<String>,
    pub overflow: Key<String>,
    /// Names are ordered and compared without their places.
    #[serde(default)]
    pub memory: BTreeMap<Spanned<String>, Memory>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with address, size_kib and latency")]
pub struct Memory {
    pub address: Key<i64>,
    pub size_kib: Key<i64>,
    pub latency: Key<i64>,
}

impl Description {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let mut own: Self = toml::from_str(text).map_err(|error| {
            let cause = [("field", "key"), ("i64", "a whole number"), ("f64", "a number")]
                .iter()
                .fold(error.message().to_owned(), |cause, (theirs, ours)| cause.replacen(theirs, ours, 1));
            Fault::new(error.span().unwrap_or_default(), cause)
        })?;
        if let Some(name) = &own.base {
            let base = BuiltIn::find(name.get_ref()).map_err(|_| {
                Fault::new(name.span(), format!("base must be a built-in system: {}", crate::names()))
            })?;
            own.inherit(Self::parse(base.text)?);
        }
        Ok(own)
    }

    /// Takes all but the name and the overflow: a system that is described has only the room that it names.
    fn inherit(&mut self, base: Self) {
        fill(&mut self.clock_mhz, base.clock_mhz);
        fill(&mut self.features, base.features);
        fill(&mut self.itcm_kib, base.itcm_kib);
        fill(&mut self.dtcm_kib, base.dtcm_kib);
        fill(&mut self.kernel_bytes, base.kernel_bytes);
        fill(&mut self.requests_in_flight, base.requests_in_flight);
        fill(&mut self.dma_engine, base.dma_engine);
        fill(&mut self.fetch_by_dma, base.fetch_by_dma);
        fill(&mut self.weights, base.weights);
        fill(&mut self.arena, base.arena);
        for (name, base) in base.memory {
            let own = self.memory.entry(without_place(name)).or_default();
            fill(&mut own.address, base.address);
            fill(&mut own.size_kib, base.size_kib);
            fill(&mut own.latency, base.latency);
        }
    }
}

fn fill<T>(own: &mut Key<T>, base: Key<T>) {
    *own = own.take().or(base.map(without_place));
}

fn without_place<T>(value: Spanned<T>) -> Spanned<T> {
    Spanned::new(0..0, value.into_inner())
}
