//! Telling a Rust file's tests from its code, by its tokens.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Deeper groups are passed over, so that no file can overflow the stack.
const MAX_DEPTH: usize = 100;
const MAX_BYTES: usize = 8 << 20;

#[derive(Debug, Default)]
pub(super) struct Source {
    /// Without comments, documentation and layout.
    pub(super) code: String,
    /// What is compiled for tests only, and the examples in documentation.
    pub(super) test_code: String,
    pub(super) tests: Vec<Test>,
    is_in_example: bool,
}

#[derive(Debug, Default, Clone, PartialEq)]
pub(super) struct Test {
    pub(super) name: String,
    pub(super) is_ignored: bool,
    pub(super) should_panic: bool,
    pub(super) assertions: u32,
    /// The names of its assertions and the literals in them, which renaming things leaves alone.
    pub(super) expectations: Vec<String>,
}

impl Source {
    /// A file that is huge, or is not even made of tokens, is all code.
    pub(super) fn parse(text: &str) -> Self {
        let mut source = Self::default();
        match (text.len() <= MAX_BYTES).then(|| text.parse()) {
            Some(Ok(tokens)) => source.walk(tokens, false, 0),
            _ => source.code = text.to_owned(),
        }
        source
    }

    fn walk(&mut self, tokens: TokenStream, is_in_test: bool, depth: usize) {
        let mut tokens = tokens.into_iter().filter(|_| depth < MAX_DEPTH).peekable();
        // Of the item that is being read.
        let (mut attributes, mut name, mut previous) =
            (Vec::<String>::new(), String::new(), String::new());
        while let Some(token) = tokens.next() {
            let mut word = match &token {
                TokenTree::Group(group) => format!("{:?}", group.delimiter()),
                token => token.to_string(),
            };
            if word == "#" {
                tokens.next_if(|it| matches!(it, TokenTree::Punct(mark) if mark.as_char() == '!'));
                if let Some(TokenTree::Group(group)) =
                    tokens.next_if(|it| matches!(it, TokenTree::Group(_)))
                {
                    word = group.stream().into_iter().map(|it| flat(&it)).collect();
                    attributes.push(word.clone());
                }
            }
            let is_test = attributes.iter().any(|it| marks_test(it));
            let is_for_tests = is_in_test
                || is_test
                || attributes
                    .iter()
                    .any(|it| it.starts_with("cfg(test") || it.starts_with("cfg(all(test"));
            self.add(&word, is_for_tests);
            if previous == "fn" {
                name.clone_from(&word);
            }
            let is_body =
                matches!(&token, TokenTree::Group(it) if it.delimiter() == Delimiter::Brace);
            if let TokenTree::Group(group) = token {
                if is_body && is_test {
                    let has = |start: &str| attributes.iter().any(|it| it.starts_with(start));
                    let mut test = Test {
                        name: name.clone(),
                        is_ignored: has("ignore"),
                        should_panic: has("should_panic"),
                        ..Test::default()
                    };
                    test.read(group.stream(), false, depth);
                    self.tests.push(test);
                }
                self.walk(group.stream(), is_for_tests, depth + 1);
                self.add("end", is_for_tests);
            }
            if is_body || word == ";" {
                attributes.clear();
            }
            previous = word;
        }
    }

    fn add(&mut self, word: &str, is_for_tests: bool) {
        let is_doc = word.starts_with("doc=\"");
        self.is_in_example ^= is_doc && word.matches("```").count() % 2 == 1;
        match (is_doc, is_for_tests) {
            (true, _) if !self.is_in_example => {}
            (false, false) => self.code.extend([word, " "]),
            _ => self.test_code.extend([word, " "]),
        }
    }
}

impl Test {
    fn read(&mut self, tokens: TokenStream, is_in_assertion: bool, depth: usize) {
        let mut is_assertion = false;
        for token in tokens.into_iter().filter(|_| depth < MAX_DEPTH) {
            match token {
                TokenTree::Group(group) => {
                    self.read(group.stream(), is_in_assertion || is_assertion, depth + 1);
                    is_assertion = false;
                }
                TokenTree::Ident(name) if name.to_string().contains("assert") => {
                    (is_assertion, self.assertions) = (true, self.assertions + 1);
                    self.expectations.push(name.to_string());
                }
                TokenTree::Literal(value) if is_in_assertion => {
                    self.expectations.push(value.to_string())
                }
                _ => {}
            }
        }
    }
}

/// As `test`, `tokio::test(…)`, `rstest` and `test_case(…)` do.
fn marks_test(attribute: &str) -> bool {
    let path = attribute.split(['(', '=']).next().unwrap_or_default();
    path.ends_with("test") || path.ends_with("test_case")
}

/// A token as text with no spaces. Unlike `to_string`, this does not recurse.
fn flat(token: &TokenTree) -> String {
    let TokenTree::Group(group) = token else { return token.to_string() };
    let (mut text, mut open) = ("(".to_owned(), vec![group.stream().into_iter()]);
    while let Some(tokens) = open.last_mut() {
        match tokens.next() {
            Some(TokenTree::Group(group)) => {
                text.push('(');
                open.push(group.stream().into_iter());
            }
            Some(token) => text += &token.to_string(),
            None => {
                text.push(')');
                open.pop();
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r##"
        /// Tax.
        /// ```
        /// assert_eq!(tax(1), 0);
        /// ```
        pub fn tax(cents: u32) -> u32 { let _ = "#[test] fn no() {}"; cents * 8 / 100 }
        #[cfg(test)]
        mod tests {
            #[test] fn adds() { let rate = 7; assert_eq!(tax(100), 8); assert!(rate > 0); }
            #[ignore = "slow"] #[tokio::test(start_paused = true)] async fn waits() -> Result<()> { Ok(()) }
        }
        fn after() {}
    "##;

    #[test]
    fn tests_are_found_with_what_they_expect() {
        let [adds, waits] = &Source::parse(FILE).tests[..] else { panic!() };
        assert_eq!((adds.name.as_str(), adds.assertions, adds.is_ignored), ("adds", 2, false));
        assert_eq!(adds.expectations, ["assert_eq", "100", "8", "assert", "0"]);
        assert_eq!((waits.name.as_str(), waits.is_ignored), ("waits", true));
    }

    #[test]
    fn an_edit_is_to_the_code_to_the_tests_or_to_neither() {
        let before = Source::parse(FILE);
        for (old, new, expected) in [
            ("cents * 8", "cents * 9", (true, false)),
            ("after", "later", (true, false)),
            ("rate = 7", "rate = 6", (false, true)),
            ("tax(1), 0", "tax(2), 0", (false, true)),
            ("/// Tax.", "// A remark.\n/// Sales tax.\n\n", (false, false)),
        ] {
            let after = Source::parse(&FILE.replace(old, new));
            assert_eq!(
                (after.code != before.code, after.test_code != before.test_code),
                expected,
                "{new}"
            );
        }
    }

    #[test]
    fn no_nesting_overflows_the_stack() {
        let deep = format!("{}{}", "(".repeat(20_000), ")".repeat(20_000));
        assert_eq!(
            Source::parse(&format!("#[a{deep}] #[test] fn t() {{ {deep} }}")).tests.len(),
            1
        );
    }
}
