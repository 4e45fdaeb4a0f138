//! Builds HTML and SVG. Text and attribute values can enter only escaped, so a model's names stay text.

use std::fmt::{self, Display};

#[derive(Clone, Debug)]
pub struct Element {
    tag: &'static str,
    attributes: String,
    contents: String,
}

/// `spec` is a tag, then any classes: `"td number"`.
pub fn element(spec: &'static str) -> Element {
    let (tag, class) = spec.split_once(' ').unwrap_or((spec, ""));
    let element = Element { tag, attributes: String::new(), contents: String::new() };
    if class.is_empty() { element } else { element.with("class", class) }
}

impl Element {
    pub fn with(mut self, name: &'static str, value: impl Display) -> Self {
        self.attributes += &format!(" {name}=\"{}\"", escaped(value));
        self
    }

    /// Sets coordinates.
    pub fn at<const N: usize>(self, values: [(&'static str, f64); N]) -> Self {
        values.into_iter().fold(self, |element, (name, value)| element.with(name, format_args!("{value:.1}")))
    }

    pub fn text(mut self, text: impl Display) -> Self {
        self.contents += &escaped(text);
        self
    }

    pub fn child(self, child: Self) -> Self {
        self.children([child])
    }

    pub fn children(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.contents.extend(children.into_iter().map(|child| child.to_string()));
        self
    }
}

impl Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{0}{1}>{2}</{0}>", self.tag, self.attributes, self.contents)
    }
}

fn escaped(text: impl Display) -> String {
    let text = text.to_string().replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_attributes_cannot_close_their_element() {
        let cell = element("td a b").with("title", "\"'><").text("</td>&lt;");
        assert_eq!(
            cell.to_string(),
            r#"<td class="a b" title="&quot;&#39;&gt;&lt;">&lt;/td&gt;&amp;lt;</td>"#
        );
    }
}
