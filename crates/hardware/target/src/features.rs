//! The instruction-set features, read from an LLVM-style list such as `+m,+f,+zvl128b,+zve32f`.

use std::fmt;
use std::str::FromStr;

/// Which extensions generated code may use. `Display` prints the list that `FromStr` reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Features {
    pub m: bool,
    pub f: bool,
    pub zbb: bool,
    /// Integer vectors.
    pub zve32x: bool,
    /// Integer and f32 vectors.
    pub zve32f: bool,
    /// Bits in a vector register: the largest `+zvl<N>b`, or the hardware's 128 if none is listed.
    pub vlen: u32,
    pub zfbfmin: bool,
    pub zvfbfmin: bool,
    pub zvfbfwma: bool,
    /// The matrix unit, with its i8 and f32 multiplies.
    pub zvtbase: bool,
    pub zvt8e: bool,
    pub zvt16e: bool,
    pub zvti8i32mm: bool,
    /// Its i16 multiply, which is a build option.
    pub zvti16i32mm: bool,
    /// Its bf16 multiply, which is another.
    pub zvtf16f32mm: bool,
    pub zvtf32f32mm: bool,
}

type Flag = fn(&mut Features) -> &mut bool;

/// Each feature's name, its flag, and the features that it needs.
const FLAGS: [(&str, Flag, &[&str]); 15] = [
    ("m", |it| &mut it.m, &[]),
    ("f", |it| &mut it.f, &[]),
    ("zbb", |it| &mut it.zbb, &[]),
    ("zve32x", |it| &mut it.zve32x, &[]),
    ("zve32f", |it| &mut it.zve32f, &["f", "zve32x"]),
    ("zfbfmin", |it| &mut it.zfbfmin, &["f"]),
    ("zvfbfmin", |it| &mut it.zvfbfmin, &["zve32f"]),
    ("zvfbfwma", |it| &mut it.zvfbfwma, &["zfbfmin", "zvfbfmin"]),
    ("zvtbase", |it| &mut it.zvtbase, &["zve32x"]),
    ("zvt8e", |it| &mut it.zvt8e, &[]),
    ("zvt16e", |it| &mut it.zvt16e, &[]),
    ("zvti8i32mm", |it| &mut it.zvti8i32mm, &[]),
    ("zvti16i32mm", |it| &mut it.zvti16i32mm, &[]),
    ("zvtf16f32mm", |it| &mut it.zvtf16f32mm, &[]),
    ("zvtf32f32mm", |it| &mut it.zvtf32f32mm, &[]),
];

/// Present in every core, so naming them changes nothing.
const ALWAYS_ON: [&str; 4] = ["i", "zicsr", "zifencei", "zmmul"];

impl Features {
    /// The features of the core with the matrix unit.
    pub const DEFAULT_LIST: &str = "+m,+f,+zbb,+zvl128b,+zve32f,+zfbfmin,+zvfbfmin,+zvfbfwma,\
        +zvtbase,+zvt8e,+zvt16e,+zvti8i32mm,+zvti16i32mm,+zvtf16f32mm,+zvtf32f32mm";

    /// The base integer instruction set alone.
    const NONE: Self = Self {
        m: false,
        f: false,
        zbb: false,
        zve32x: false,
        zve32f: false,
        vlen: 128,
        zfbfmin: false,
        zvfbfmin: false,
        zvfbfwma: false,
        zvtbase: false,
        zvt8e: false,
        zvt16e: false,
        zvti8i32mm: false,
        zvti16i32mm: false,
        zvtf16f32mm: false,
        zvtf32f32mm: false,
    };

    /// The same core with no matrix unit. Its list is one that the host's LLVM understands.
    pub fn without_zvt(mut self) -> Self {
        for (_, flag, _) in FLAGS.iter().filter(|(name, ..)| name.starts_with("zvt")) {
            *flag(&mut self) = false;
        }
        self
    }

    /// Turns a feature on with those it needs, or off with those that need it, as LLVM does.
    fn set(&mut self, feature: &str, on: bool) {
        for (name, flag, needs) in FLAGS {
            if name == feature {
                *flag(self) = on;
                needs.iter().filter(|_| on).for_each(|needed| self.set(needed, true));
            } else if !on && needs.contains(&feature) {
                self.set(name, false);
            }
        }
    }
}

impl Default for Features {
    fn default() -> Self {
        Self::DEFAULT_LIST.parse().expect("the default list is well formed")
    }
}

impl FromStr for Features {
    type Err = FeatureError;

    fn from_str(list: &str) -> Result<Self, FeatureError> {
        let mut features = Self::NONE;
        let mut vlen = None;
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let Some(name) = item.strip_prefix(['+', '-']) else {
                return Err(FeatureError::MissingSign(item.to_owned()));
            };
            let on = item.starts_with('+');
            let name = name.to_ascii_lowercase();
            if let Some(bits) = name.strip_prefix("zvl").and_then(|rest| rest.strip_suffix('b')) {
                let bits = bits
                    .parse::<u32>()
                    .ok()
                    .filter(|bits| bits.is_power_of_two() && (32..=65536).contains(bits))
                    .ok_or_else(|| FeatureError::BadVectorLength(item.to_owned()))?;
                vlen = vlen.max(on.then_some(bits));
            } else if FLAGS.iter().any(|(known, ..)| *known == name) {
                features.set(&name, on);
            } else if on && !ALWAYS_ON.contains(&name.as_str()) {
                return Err(FeatureError::Unknown(item.to_owned()));
            }
        }
        Ok(Self { vlen: vlen.unwrap_or(features.vlen), ..features })
    }
}

impl fmt::Display for Features {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut items = Vec::new();
        for (name, flag, _) in FLAGS {
            if !*flag(&mut { *self }) {
                continue;
            }
            if name == "zve32x" {
                items.push(format!("+zvl{}b", self.vlen));
                if self.zve32f {
                    continue;
                }
            }
            items.push(format!("+{name}"));
        }
        f.write_str(&items.join(","))
    }
}

/// An item of a feature list that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FeatureError {
    MissingSign(String),
    BadVectorLength(String),
    Unknown(String),
}

impl fmt::Display for FeatureError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MissingSign(item) => write!(f, "feature '{item}' must start with + or -"),
            Self::BadVectorLength(item) => {
                write!(f, "feature '{item}' must give a power of two from 32 to 65536, as in +zvl128b")
            }
            Self::Unknown(item) => {
                let known = FLAGS.map(|(name, ..)| name).join(", ");
                write!(f, "the Coral NPU has no feature '{item}'; it has {known} and zvl<N>b")
            }
        }
    }
}

impl std::error::Error for FeatureError {}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(list: &str) -> Features {
        list.parse().unwrap()
    }

    #[test]
    fn lists_print_as_they_were_written() {
        for list in [Features::DEFAULT_LIST, "+m,+f,+zvl128b,+zve32f", "+m,+zvl256b,+zve32x", ""] {
            assert_eq!(parse(list).to_string(), list);
        }
    }

    #[test]
    fn the_hosts_list_has_no_matrix_unit() {
        assert_eq!(
            Features::default().without_zvt().to_string(),
            "+m,+f,+zbb,+zvl128b,+zve32f,+zfbfmin,+zvfbfmin,+zvfbfwma"
        );
    }

    #[test]
    fn features_follow_their_dependencies() {
        assert_eq!(parse(" +ZVFBFWMA ,").to_string(), "+f,+zvl128b,+zve32f,+zfbfmin,+zvfbfmin,+zvfbfwma");
        assert_eq!(parse("+zvfbfwma,-f,-c").to_string(), "+zvl128b,+zve32x");
        assert_eq!(parse("+zvl256b,+zvl64b").vlen, 256);
    }

    #[test]
    fn bad_items_are_named() {
        let error = |list: &str| list.parse::<Features>().unwrap_err();
        assert_eq!(error("+m,f"), FeatureError::MissingSign("f".into()));
        assert_eq!(error("+zvl100b"), FeatureError::BadVectorLength("+zvl100b".into()));
        assert_eq!(error("+m,+d"), FeatureError::Unknown("+d".into()));
    }
}
