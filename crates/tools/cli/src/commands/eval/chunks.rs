//! Shares cases among the cores. A tool is started for each chunk, so chunks are as long as a progress bar allows.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::error::Result;

/// About what the simulator and the references do. It only sizes the first chunks.
const MACS_PER_SECOND: f64 = 2e8;

pub struct Chunks {
    /// How long one should take.
    pub duration: Duration,
    /// How long the tool takes to start. Less work than that is not shared.
    pub start: Duration,
    /// Of one case.
    pub macs: u64,
}

impl Chunks {
    /// What `work` gives for each case, in order.
    pub fn map<T: Sync, U: Send>(
        &self,
        cases: &[T],
        bar: &ProgressBar,
        work: impl Fn(&[T]) -> Result<Vec<U>> + Sync,
    ) -> Result<Vec<U>> {
        let next = AtomicUsize::new(0);
        let of_cores = rayon::broadcast(|cores| {
            let (mut done, mut seconds_each) = (Vec::new(), self.macs as f64 / MACS_PER_SECOND);
            loop {
                let longest = (self.duration.as_secs_f64() / seconds_each) as usize;
                // Towards the end they shrink, so that all cores finish together.
                let left = cases.len().saturating_sub(next.load(Ordering::Relaxed));
                let fair = cases.len().div_ceil(cores.num_threads());
                let share = left.div_ceil(cores.num_threads()).max(longest / 8).min(fair);
                let size = share.max((self.start.as_secs_f64() / seconds_each) as usize).min(longest).max(1);
                let start = next.fetch_add(size, Ordering::Relaxed);
                let Some(chunk) = cases.get(start..cases.len().min(start + size)).filter(|it| !it.is_empty())
                else {
                    return Ok(done);
                };
                let began = Instant::now();
                done.push((start, work(chunk).inspect_err(|_| next.store(cases.len(), Ordering::Relaxed))?));
                seconds_each = began.elapsed().as_secs_f64() / chunk.len() as f64;
                bar.inc(chunk.len() as u64);
            }
        });
        let mut done: Vec<_> =
            of_cores.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        done.sort_by_key(|(start, _)| *start);
        Ok(done.into_iter().flat_map(|(_, results)| results).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_case_is_done_once_and_in_its_place() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..200 {
            let cases: Vec<_> = (0..rng.usize(..300)).collect();
            let chunks = Chunks {
                start: Duration::ZERO,
                duration: Duration::from_nanos(rng.u64(1..9000)),
                macs: rng.u64(..50),
            };
            assert_eq!(
                chunks.map(&cases, &ProgressBar::hidden(), |chunk| Ok(chunk.to_vec())).unwrap(),
                cases
            );
        }
    }
}
