//! JSON as people save it in a settings file: with a byte order mark, comments or trailing commas.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// These match comments and trailing commas. Each matches strings too, so that nothing inside a
/// string is dropped.
static DECORATIONS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [r"//.*|/\*(?s:.*?)\*/", r",\s*(?<closer>[}\]])"].map(|decoration| {
        Regex::new(&format!(r#"(?<string>"(?:[^"\\]|\\.)*")|{decoration}"#))
            .expect("a valid pattern")
    })
});

pub(crate) fn parse(text: &str) -> serde_json::Result<Value> {
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str(text).or_else(|_| {
        let [comments, commas] = &*DECORATIONS;
        let text = comments.replace_all(text, "${string}");
        serde_json::from_str(&commas.replace_all(&text, "${string}${closer}"))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn comments_and_commas_go_but_not_from_strings() {
        let text = "\u{feff}{ // why\r\n\"url\": \"http://a/*,]\", /* b\n */ \"c\": [1,],\n}";
        let expected = serde_json::json!({ "url": "http://a/*,]", "c": [1] });
        assert_eq!(super::parse(text).unwrap(), expected);
    }
}
