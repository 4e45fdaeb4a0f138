//! The two kinds of resource that instructions take in order.

use crate::Cycle;

/// Moves the origin of time, so that states that will behave alike become equal.
pub struct Rebase {
    /// The new cycle 0. Nothing before it can matter any more.
    pub origin: Cycle,
    /// A hash of the times that have been moved.
    pub fingerprint: u64,
}

impl Rebase {
    pub fn new(origin: Cycle) -> Self {
        Self { origin, fingerprint: 0 }
    }

    #[inline]
    pub fn times<'a>(&mut self, times: impl IntoIterator<Item = &'a mut Cycle>) {
        for time in times {
            *time = time.saturating_sub(self.origin);
            self.fingerprint = self.fingerprint.rotate_left(7).wrapping_add(*time);
        }
    }
}

/// A queue of `N` entries, which remembers when each becomes free.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queue<const N: usize> {
    free_at: [Cycle; N],
    next: usize,
}

impl<const N: usize> Default for Queue<N> {
    fn default() -> Self {
        Self { free_at: [0; N], next: 0 }
    }
}

impl<const N: usize> Queue<N> {
    /// When there is room for one more entry.
    #[inline]
    pub fn room(&self) -> Cycle {
        self.room_for(1)
    }

    #[inline]
    pub fn room_for(&self, entries: usize) -> Cycle {
        self.free_at[(self.next + entries - 1) % N]
    }

    /// Takes an entry, which is free again from cycle `until`.
    #[inline]
    pub fn hold(&mut self, until: Cycle) {
        self.free_at[self.next % N] = until;
        self.next += 1;
    }

    pub fn rebase(&mut self, rebase: &mut Rebase) {
        self.free_at = std::array::from_fn(|age| self.room_for(age + 1));
        self.next = 0;
        rebase.times(&mut self.free_at);
    }
}

/// A stage that passes `WIDTH` items a cycle, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stage<const WIDTH: u64> {
    /// The first free place, counting `WIDTH` to a cycle.
    next: u64,
}

impl<const WIDTH: u64> Stage<WIDTH> {
    /// Passes an item that arrives at `earliest`, and returns the cycle in which it does.
    #[inline]
    pub fn pass(&mut self, earliest: Cycle) -> Cycle {
        self.next = self.next.max(earliest * WIDTH) + 1;
        self.last()
    }

    /// Lets nothing more through before `cycle`.
    pub fn block(&mut self, cycle: Cycle) {
        self.next = self.next.max(cycle * WIDTH);
    }

    /// How many items passed before the latest, in its cycle.
    #[inline]
    pub fn place(&self) -> usize {
        (self.next.wrapping_sub(1) % WIDTH) as usize
    }

    /// The cycle in which the latest item passed.
    #[inline]
    pub fn last(&self) -> Cycle {
        self.next.saturating_sub(1) / WIDTH
    }

    pub fn rebase(&mut self, rebase: &Rebase) {
        self.next = self.next.saturating_sub(rebase.origin * WIDTH);
    }
}
