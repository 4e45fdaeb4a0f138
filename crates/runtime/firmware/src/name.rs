//! The name of an export, which starts the names of its files and symbols.

const MAX_CHARS: usize = 64;

/// The keywords of C and C++, and the system's headers, which a `NAME.h` on the include path would hide.
const RESERVED: &str = include_str!("reserved.txt");

/// Says what is wrong with a name that the user chose.
pub fn check(name: &str) -> Result<(), &'static str> {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word || name.len() > MAX_CHARS {
        Err("expected a letter and then up to 63 letters, digits and underscores")
    } else if RESERVED.split_whitespace().any(|it| it.eq_ignore_ascii_case(name)) {
        Err("expected a name that is no keyword or system header of C or C++")
    } else if name.to_ascii_lowercase().starts_with("coralnpu") {
        Err("expected a name that does not start with coralnpu, as the driver's do")
    } else {
        Ok(())
    }
}

/// The nearest name to a file's stem.
pub fn from_stem(stem: &str) -> String {
    let words: Vec<_> =
        stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let fitted = |name: &str| format!("{name:.MAX_CHARS$}").trim_end_matches('_').to_owned();
    let name = fitted(&words.join("_"));
    if check(&name).is_ok() { name } else { fitted(&format!("model_{name}")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_stem_gives_a_name() {
        let long = "x".repeat(100);
        let cases = [
            ("kws_int8", "kws_int8"),
            ("My model (v2).final", "My_model_v2_final"),
            ("3d", "model_3d"),
            ("class", "model_class"),
            ("features", "model_features"),
            ("coralnpu_driver", "model_coralnpu_driver"),
            ("模型", "model"),
            (&long, &long[..MAX_CHARS]),
        ];
        for (stem, name) in cases {
            assert_eq!((from_stem(stem).as_str(), check(name)), (name, Ok(())));
        }
    }
}
