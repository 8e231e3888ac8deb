//! The block of YAML at the top of a rule or a skill.
//!
//! Only top-level texts and lists are read. The CLIs accept much here that is not valid YAML, such
//! as a glob with no quotes, so a strict parser would lose rules that work for their authors.

pub(super) struct FrontMatter<'a> {
    block: &'a str,
    /// The document without its front matter.
    pub(super) body: &'a str,
}

impl<'a> FrontMatter<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        let split = text.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
        let (block, body) = split.unwrap_or(("", text));
        Self { block, body }
    }

    pub(super) fn text(&self, key: &str) -> String {
        let is_block_mark =
            |line: &&str| line.trim_end_matches(['+', '-']).trim_matches(['>', '|']).is_empty();
        let lines: Vec<_> = self.lines(key).skip_while(is_block_mark).collect();
        unquoted(&lines.join(" ")).to_owned()
    }

    /// Reads a list, which may be in lines, in brackets, or only separated by commas.
    pub(super) fn list(&self, key: &str) -> Vec<String> {
        let mut items = Vec::new();
        for line in self.lines(key).filter(|line| !line.starts_with('#')) {
            let line = line.split_once(" #").map_or(line, |(value, _comment)| value);
            let line = line.strip_prefix("- ").unwrap_or(line).trim();
            let mut braces = 0;
            let is_separator = |letter: char| {
                braces += i32::from(letter == '{') - i32::from(letter == '}');
                letter == ',' && braces == 0
            };
            let parts = line.trim_start_matches('[').trim_end_matches(']').split(is_separator);
            items.extend(parts.map(unquoted).filter(|item| !item.is_empty()).map(str::to_owned));
        }
        items
    }

    /// Returns what follows `key:`, and the lines that continue it.
    fn lines(&self, key: &str) -> impl Iterator<Item = &'a str> {
        let mut lines = self.block.lines();
        let first = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        let rest =
            lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t', '-', ']']));
        first.into_iter().chain(rest).map(str::trim)
    }
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_however_it_is_written() {
        for written in [
            "paths:\n  - \"src/**/*.{ts,tsx}\" # why\n  - *.md",
            "paths:\n- src/**/*.{ts,tsx}\n- '*.md'\nother: x",
            "paths: [\"src/**/*.{ts,tsx}\", \"*.md\"]",
            "paths: src/**/*.{ts,tsx}, *.md",
        ] {
            let text = format!("---\n{written}\n---\nBody");
            assert_eq!(FrontMatter::of(&text).list("paths"), ["src/**/*.{ts,tsx}", "*.md"]);
        }
    }

    #[test]
    fn a_text_may_be_folded() {
        let matter =
            FrontMatter::of("---\ndescription: >-\n  Use it:\n  often.\nname: 'a'\n---\nB");
        assert_eq!([matter.text("description"), matter.text("name")], ["Use it: often.", "a"]);
        assert_eq!((matter.text("absent").as_str(), matter.body), ("", "\nB"));
    }
}
