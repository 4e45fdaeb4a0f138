//! The sizes before the element in a shaped type.

/// Splits `2x?xf32` into its sizes, of which a dynamic one is `None`, and the rest. An unranked type has no sizes.
pub fn split_shape(mut text: &str) -> Option<(Vec<Option<usize>>, &str)> {
    let mut sizes = Vec::new();
    while text.starts_with(|c: char| c.is_ascii_digit() || "?*".contains(c)) {
        let (size, rest) = text.split_once('x')?;
        sizes.push(if size == "?" { None } else { Some(size.parse().ok()?) });
        text = rest;
    }
    Some((sizes, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_element_may_have_an_x_of_its_own() {
        assert_eq!(split_shape("2x?xindex"), Some((vec![Some(2), None], "index")));
        assert_eq!(split_shape("complex<f32>"), Some((vec![], "complex<f32>")));
        assert_eq!(["*xf32", "2", "2yxf32", "99999999999999999999xi8"].map(split_shape), [const { None }; 4]);
    }
}
