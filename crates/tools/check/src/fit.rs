//! `sramFit`: compares what a compiled model needs with the limits that are known.

use coralnpu_placement::record::{self, Placed, Placement};
use serde::Serialize;

/// What the real compiler made of a model.
#[derive(Clone, Debug)]
pub struct Compilation {
    pub placement: Placement,
    /// The size of the `.vmfb` file: the executables and the constants.
    pub module_bytes: u64,
}

/// The user's limits in KiB. Several values of one are candidates, of which the true one is not known.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub itcm: Vec<u32>,
    pub dtcm: Vec<u32>,
    pub arena: Vec<u32>,
    pub sram: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    FitsUnverified,
    NoFit,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Axis {
    pub verdict: Verdict,
    pub needed_kib: Option<u64>,
    pub limit_kib: Option<u64>,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fit {
    arena: Axis,
    sram0: Axis,
    itcm: Axis,
    dtcm: Axis,
    pub blob_kib: u64,
}

/// What is needed, in KiB. Where `most` is not known, the text says why.
struct Need {
    least: u64,
    most: Result<u64, String>,
}

pub fn kib(bytes: u64) -> u64 {
    bytes.div_ceil(1024)
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::FitsUnverified => "fits-unverified",
            Self::NoFit => "no-fit",
            Self::Skipped => "skipped",
        }
    }
}

impl Serialize for Verdict {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.word())
    }
}

impl Need {
    fn exactly(kib: u64) -> Self {
        Self { least: kib, most: Ok(kib) }
    }

    /// `flag` is how to give a limit.
    fn against(self, limits: &[u32], flag: &str) -> Axis {
        let axis = |verdict, needed_kib, limit_kib, reason| Axis { verdict, needed_kib, limit_kib, reason };
        let known = self.most.clone().ok().filter(|&most| most == self.least);
        let limits = || limits.iter().copied().map(u64::from);
        let Some((strictest, widest)) = limits().min().zip(limits().max()) else {
            let reason = format!("no {flag} was given, so tensors live in external memory");
            return axis(Verdict::Skipped, known, None, Some(reason));
        };
        let limit = (strictest == widest).then_some(widest);
        match self.most {
            _ if self.least > widest => {
                let reason = known.is_none().then(|| "a lower bound is already over the limit".into());
                axis(Verdict::NoFit, Some(self.least), Some(widest), reason)
            }
            Ok(most) if most <= strictest => axis(Verdict::FitsUnverified, Some(most), Some(strictest), None),
            Ok(most) => {
                let candidates = limits().map(|kib| kib.to_string()).collect::<Vec<_>>().join(", ");
                let needed = known.map_or(format!("{} to {most}", self.least), |kib| kib.to_string());
                let reason = format!("it needs {needed} KiB, and the candidates for {flag} are {candidates}");
                axis(Verdict::Skipped, known, limit, Some(reason))
            }
            Err(reason) => axis(Verdict::Skipped, None, limit, Some(reason)),
        }
    }
}

impl Fit {
    pub fn of(Compilation { placement, module_bytes }: &Compilation, limits: &Limits) -> Self {
        let (peak, blob_kib) = (kib(placement.peak_buffers.bytes), kib(*module_bytes));
        let mut arena = Need::exactly(peak);
        if placement.peak_buffers.is_lower_bound {
            arena.most = Err("a tensor has a dynamic shape".into());
        }
        let with_blob = |budget: Option<&u32>| budget.map(|&kib| blob_kib + u64::from(kib));
        let sram = Need {
            least: with_blob(limits.arena.iter().min()).unwrap_or(blob_kib),
            most: with_blob(limits.arena.iter().max()).ok_or("no --arena-kib was given".into()),
        };
        Self {
            arena: arena.against(&limits.arena, "--arena-kib"),
            sram0: sram.against(&limits.sram, "--sram-kib"),
            itcm: tcm(
                placement,
                ("itcm", record::Verdict::ItcmOverflow),
                Placed::itcm_bytes,
                placement.itcm_bytes,
                &limits.itcm,
            ),
            dtcm: tcm(
                placement,
                ("dtcm", record::Verdict::DtcmOverflow),
                Placed::dtcm_bytes,
                placement.dtcm_bytes,
                &limits.dtcm,
            ),
            blob_kib,
        }
    }

    pub fn axes(&self) -> [(&'static str, &Axis); 4] {
        [("itcm", &self.itcm), ("dtcm", &self.dtcm), ("arena", &self.arena), ("sram0", &self.sram0)]
    }

    /// The axes that certainly do not fit, in words.
    pub fn failure(&self) -> Option<String> {
        let failed = self.axes().into_iter().filter(|(_, axis)| axis.verdict == Verdict::NoFit);
        let describe = |(name, axis): (&str, &Axis)| {
            let needed = axis.needed_kib.map_or("more".into(), |kib| format!("{kib} KiB"));
            format!("{name} needs {needed} and has {} KiB", axis.limit_kib.unwrap_or_default())
        };
        Some(failed.map(describe).collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty())
    }
}

/// A kernel that overflowed went to the host, and counts with what it would have needed.
fn tcm(
    placement: &Placement,
    (name, overflow): (&str, record::Verdict),
    used: fn(&Placed) -> Option<u64>,
    size: u64,
    given: &[u32],
) -> Axis {
    let own = [kib(size) as u32];
    let (limits, flag) = (if given.is_empty() { &own[..] } else { given }, format!("--{name}-kib"));
    let largest = kib(placement.dispatches.iter().filter_map(used).max().unwrap_or(0));
    let overflowed = placement.dispatches.iter().filter(|it| it.verdict == overflow);
    let Some(worst) = overflowed.max_by_key(|placed| placed.overflow_bytes) else {
        let axis = Need::exactly(largest).against(limits, &flag);
        let as_compiled =
            (axis.verdict == Verdict::NoFit).then(|| format!("as compiled for {} KiB", kib(size)));
        return Axis { reason: as_compiled.or(axis.reason), ..axis };
    };
    let cause = format!("layer '{}' overflowed {size} bytes when it was linked", worst.layer);
    let least = kib(worst.overflow_bytes.unwrap_or(0)).max(kib(size) + 1);
    let axis = Need { least, most: Err(cause.clone()) }.against(limits, &flag);
    Axis { needed_kib: worst.overflow_bytes.map(kib), reason: Some(cause), ..axis }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(least: u64, most: Option<u64>, limits: &[u32]) -> (Verdict, Option<u64>, Option<u64>) {
        let axis = Need { least, most: most.ok_or("unknown".into()) }.against(limits, "--x");
        assert!(axis.verdict != Verdict::Skipped || axis.reason.is_some());
        (axis.verdict, axis.needed_kib, axis.limit_kib)
    }

    #[test]
    fn one_limit_decides_and_none_does_not() {
        assert_eq!(judge(16, Some(16), &[16]), (Verdict::FitsUnverified, Some(16), Some(16)));
        assert_eq!(judge(17, Some(17), &[16]), (Verdict::NoFit, Some(17), Some(16)));
        assert_eq!(judge(1 << 40, Some(1 << 40), &[]), (Verdict::Skipped, Some(1 << 40), None));
    }

    #[test]
    fn candidates_decide_only_if_they_agree() {
        assert_eq!(judge(16, Some(16), &[64, 16]), (Verdict::FitsUnverified, Some(16), Some(16)));
        assert_eq!(judge(17, Some(17), &[64, 16]), (Verdict::Skipped, Some(17), None));
        assert_eq!(judge(65, Some(65), &[64, 16]), (Verdict::NoFit, Some(65), Some(64)));
        assert_eq!(judge(10, Some(20), &[16]), (Verdict::Skipped, None, Some(16)));
        assert!(Need::exactly(17).against(&[64, 16], "--x").reason.unwrap().ends_with("64, 16"));
    }

    #[test]
    fn a_lower_bound_can_fail_and_cannot_pass() {
        assert_eq!(judge(17, None, &[16]), (Verdict::NoFit, Some(17), Some(16)));
        assert_eq!(judge(1, None, &[16]), (Verdict::Skipped, None, Some(16)));
    }
}
