//! Source text as editors and shells save it: with a byte-order mark, in UTF-16, or with CR line ends.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("is damaged, or is not text: byte {0} is zero")]
    Binary(usize),
    #[error("is empty")]
    Blank,
}

/// The text as plain UTF-8. Bytes of another encoding, which can only be in comments and strings, are replaced.
pub fn decode(bytes: &[u8]) -> Result<String, Error> {
    // It follows a byte-order mark to UTF-16, and drops the mark.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if let Some(offset) = text.find('\0') {
        return Err(Error::Binary(offset));
    }
    if text.trim().is_empty() {
        return Err(Error::Blank);
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_saved_form_gives_the_same_text() {
        let forms: [&[u8]; 5] =
            [b"a\nb", b"\xef\xbb\xbfa\r\nb", b"a\rb", b"\xff\xfea\0\n\0b\0", b"\xfe\xff\0a\0\n\0b"];
        for form in forms {
            assert_eq!(decode(form).unwrap(), "a\nb");
        }
    }

    #[test]
    fn blank_and_binary_files_are_refused() {
        assert_eq!(decode(b"\xef\xbb\xbf \r\n"), Err(Error::Blank));
        assert_eq!(decode(b"ab\0"), Err(Error::Binary(2)));
    }
}
