//! Hill climbing, for searches in which each trial is costly.

use std::hash::Hash;

use rustc_hash::FxHashMap as HashMap;

/// Remembers what each trial cost; `None` is one that cannot be done.
pub struct Climber<T, F> {
    cost: F,
    tried: HashMap<T, Option<u64>>,
}

impl<T: Copy + Eq + Hash, F: FnMut(T) -> Option<u64>> Climber<T, F> {
    pub fn new(cost: F) -> Self {
        Self { cost, tried: HashMap::default() }
    }

    pub fn cost(&mut self, trial: T) -> Option<(u64, T)> {
        let cost = *self.tried.entry(trial).or_insert_with(|| (self.cost)(trial));
        Some((cost?, trial))
    }

    /// Takes the best of each kind of move in turn, until a round gains next to nothing.
    pub fn climb(&mut self, mut best: (u64, T), moves: &[&dyn Fn(T) -> Vec<T>]) -> (u64, T) {
        loop {
            let before = best.0;
            for neighbours in moves {
                let trials = neighbours(best.1).into_iter().filter_map(|trial| self.cost(trial));
                best = trials.fold(best, |best, trial| if trial.0 < best.0 { trial } else { best });
            }
            if before - best.0 <= before / 100 {
                return best;
            }
        }
    }
}
