//! Counts the bytes of the tensors that are live on a core.

use rustc_hash::FxHashMap;

/// Tells which names are of one tensor. Constants have none, and are free.
pub type TensorId = Option<u64>;

#[derive(Clone)]
pub struct Lx {
    pub left: usize,
    last_id: u64,
    /// The names and the bytes of each live tensor.
    live: FxHashMap<u64, (usize, usize)>,
}

impl Lx {
    pub fn new(bytes: usize) -> Self {
        Self { left: bytes, last_id: 0, live: FxHashMap::default() }
    }

    pub fn new_id(&mut self) -> TensorId {
        self.last_id += 1;
        Some(self.last_id)
    }

    /// Gives a tensor one more name. Fails if it is its first, and it does not fit.
    pub fn hold(&mut self, id: u64, bytes: usize) -> Result<(), ()> {
        if !self.live.contains_key(&id) {
            self.left = self.left.checked_sub(bytes).ok_or(())?;
        }
        self.live.entry(id).or_insert((0, bytes)).0 += 1;
        Ok(())
    }

    pub fn release(&mut self, id: u64) {
        let Some((names, bytes)) = self.live.get_mut(&id) else { return };
        *names -= 1;
        if *names == 0 {
            self.left += *bytes;
            self.live.remove(&id);
        }
    }
}
