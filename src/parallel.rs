//! Runs independent jobs on several threads.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// IREE's compiler recurses deeply.
const STACK_BYTES: usize = 64 << 20;

/// Maps each job, in order.
pub fn map<Job: Sync, Output: Send>(jobs: &[Job], run: impl Fn(&Job) -> Output + Sync) -> Vec<Output> {
    let next = AtomicUsize::new(0);
    let work = || {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claims.map_while(|index| Some((index, run(jobs.get(index)?)))).collect::<Vec<_>>()
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(jobs.len());
    let mut outputs: Vec<_> = thread::scope(|scope| {
        // Under a limit on memory or on processes, the threads that do start share the jobs.
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
        let workers: Vec<_> = (0..threads).map_while(spawn).collect();
        if workers.is_empty() {
            return work();
        }
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    });
    outputs.sort_by_key(|&(index, _)| index);
    outputs.into_iter().map(|(_, output)| output).collect()
}
