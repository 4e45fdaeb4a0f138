//! Cuts a sequence into pages: stretches of code that each fit a window of ITCM, with the routines that they call.
//!
//! A page runs at any row and is entered at its start. It ends by asking the [`monitor`] for another page, or by
//! ending the call. A repeat that fits the window is kept on one page, so that its code is loaded once.

use std::collections::BTreeSet;
use std::ops::Range;

use coralnpu_isa::{AluOp, Condition, XReg, csr};
use coralnpu_target::ROW_BYTES;

use super::code::{Code, Label, set};
use super::frame::TURNS_CSR;
use super::monitor;
use super::steps::{Sequence, Step, Turns};

/// The instructions that leave a page.
const EXIT_WORDS: usize = 6;
/// Those that end a repeat, but for its jump back.
const END_WORDS: usize = 10;

/// All pages, one after another.
pub struct Pages {
    pub bytes: Vec<u8>,
    /// The first starts at 0.
    pub first_bytes: u32,
    pub largest_bytes: u32,
}

#[derive(Default)]
struct Page {
    code: Code,
    /// Jumps to the routines at these positions.
    calls: Vec<(Label, usize)>,
    /// Exits to the pages at these positions.
    exits: Vec<(Label, usize)>,
    size: Size,
}

/// What some steps take on one page.
#[derive(Clone, Default)]
struct Size {
    words: usize,
    routines: BTreeSet<usize>,
}

impl Size {
    fn of_end(jump_words: usize) -> Self {
        Self { words: END_WORDS + jump_words, ..Self::default() }
    }

    fn of(step: &Step) -> Self {
        match step {
            Step::Do(code, call) => {
                Self { words: code.0.len() + call.iter().len(), routines: call.iter().copied().collect() }
            }
            Step::Repeat(_, body) => body.iter().map(Self::of).fold(Self::of_end(1), Self::with),
        }
    }

    fn with(mut self, other: Self) -> Self {
        self.words += other.words;
        self.routines.extend(other.routines);
        self
    }

    fn page_bytes(&self, sequence: &Sequence) -> usize {
        let routines = self.routines.iter().map(|&index| sequence.routines[index].bytes.len());
        (4 * (self.words + EXIT_WORDS)).next_multiple_of(ROW_BYTES as usize) + routines.sum::<usize>()
    }
}

impl Sequence {
    /// The size of one page with all steps on it.
    pub fn resident_bytes(&self) -> usize {
        self.steps.iter().map(Size::of).fold(Size::default(), Size::with).page_bytes(self)
    }

    /// The smallest window that holds each step, and whole each repeat that takes at most `repeat_bytes`.
    pub fn least_window(&self, repeat_bytes: usize) -> usize {
        self.window_for(&self.steps, repeat_bytes)
    }

    fn window_for(&self, steps: &[Step], repeat_bytes: usize) -> usize {
        let need = |step| match (step, Size::of(step).page_bytes(self)) {
            (Step::Repeat(_, body), bytes) if bytes > repeat_bytes => self.window_for(body, repeat_bytes),
            (_, bytes) => bytes,
        };
        steps.iter().map(need).fold(Size::of_end(EXIT_WORDS).page_bytes(self), usize::max)
    }

    /// The window must be at least [`Self::least_window`], or else hold all.
    pub fn pages(&self, window_bytes: usize) -> Pages {
        let mut writer = Writer { sequence: self, window_bytes, done: Vec::new(), page: Page::default() };
        self.steps.iter().for_each(|step| writer.step(step));
        writer.page.code.li(XReg::A0, 0).csrr(XReg::T0, csr::MTVEC).jr(XReg::T0, monitor::LEAVE.bytes());
        writer.done.push(writer.page);

        let mut places: Vec<Range<u32>> = Vec::new();
        for page in &writer.done {
            let start = places.last().map_or(0, |it| it.end);
            places.push(start..start + page.size.page_bytes(self) as u32);
        }
        Pages {
            bytes: writer.done.into_iter().flat_map(|page| page.link(self, &places)).collect(),
            first_bytes: places[0].end,
            largest_bytes: places.iter().map(|it| it.end - it.start).max().unwrap_or(0),
        }
    }
}

struct Writer<'a> {
    sequence: &'a Sequence,
    window_bytes: usize,
    done: Vec<Page>,
    page: Page,
}

impl Writer<'_> {
    /// Turns the page, unless it has room for `size` or is blank. Says whether there is room then.
    fn make_room(&mut self, size: &Size) -> bool {
        let fits =
            |page: &Page| page.size.clone().with(size.clone()).page_bytes(self.sequence) <= self.window_bytes;
        if !fits(&self.page) && self.page.size.words > 0 {
            self.page.exit(self.done.len() + 1);
            self.done.push(std::mem::take(&mut self.page));
        }
        fits(&self.page)
    }

    fn step(&mut self, step: &Step) {
        let size = Size::of(step);
        match (self.make_room(&size), step) {
            (false, Step::Repeat(turns, body)) => {
                let (first, end) = (self.done.len(), Size::of_end(EXIT_WORDS));
                body.iter().for_each(|step| self.step(step));
                self.make_room(&end);
                self.page.end(*turns, |page| page.exit(first));
                self.page.size.words += end.words;
            }
            _ => {
                self.page.whole(step);
                self.page.size = std::mem::take(&mut self.page.size).with(size);
            }
        }
    }
}

impl Page {
    fn whole(&mut self, step: &Step) {
        match step {
            Step::Do(code, call) => {
                self.code.add(code.0.iter().copied());
                if let Some(routine) = *call {
                    self.calls.push((self.code.here(), routine));
                    self.code.jal(XReg::T0, Label(0));
                }
            }
            Step::Repeat(turns, body) => {
                let top = self.code.here();
                body.iter().for_each(|step| self.whole(step));
                self.end(*turns, |page| _ = page.code.jal(XReg::ZERO, top));
            }
        }
    }

    /// Counts a turn. After the last the count is 0 again, so a repeat needs no code at its start.
    fn end(&mut self, Turns { count, shift }: Turns, go_back: impl FnOnce(&mut Self)) {
        let (turns, limit) = (XReg::T0, XReg::T1);
        self.code.csrr(turns, TURNS_CSR).add(set(limit, 1 << shift)).alu(AluOp::Add, turns, turns, limit);
        self.code.add(set(limit, count << shift)).csrw(TURNS_CSR, turns);
        let branch = self.code.here();
        self.code.branch(Condition::Geu, turns, limit, branch);
        go_back(self);
        self.code.aim(branch, self.code.here());
        self.code.alu(AluOp::Sub, turns, turns, limit).csrw(TURNS_CSR, turns);
    }

    fn exit(&mut self, page: usize) {
        self.exits.push((self.code.here(), page));
        self.code.add(set(XReg::A0, 0)).add(set(XReg::A1, 0));
        self.code.csrr(XReg::T0, csr::MTVEC).jr(XReg::T0, monitor::LOAD.bytes());
    }

    fn link(mut self, sequence: &Sequence, places: &[Range<u32>]) -> Vec<u8> {
        for &(Label(at), page) in &self.exits {
            let Range { start, end } = places[page];
            self.code.0[at..at + 4]
                .copy_from_slice([set(XReg::A0, start), set(XReg::A1, end - start)].as_flattened());
        }
        self.code.0.resize(self.size.words + EXIT_WORDS, super::code::NOP);
        let (start, mut routines) = (self.code.fill_row().here().0, Vec::<u8>::new());
        for &index in &self.size.routines {
            let routine = &sequence.routines[index];
            let entry = Label(start + routines.len() / 4 + routine.entry);
            self.calls.iter().filter(|call| call.1 == index).for_each(|call| self.code.aim(call.0, entry));
            routines.extend(&routine.bytes);
        }
        [self.code.to_bytes(), routines].concat()
    }
}
