//! Source files as syntax trees, parsed by tree-sitter.
//!
//! A tree keeps what the program means and drops how it is written. Two files that differ only in
//! comments, layout or a formatter's other choices have equal trees.

mod convert;
mod directives;

use std::ops::ControlFlow;
use std::sync::LazyLock;

use tree_sitter::{ParseOptions, ParseState, Parser};

use self::convert::Detail;

/// A larger file is not parsed, since a tree takes about a hundred times the memory of its text.
const MAX_BYTES: usize = 2 << 20;
/// The parser reports after each hundred steps. Only recovery from endless errors takes this many.
const MAX_PROGRESS_REPORTS: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Language {
    Rust,
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    Go,
    Java,
    Ruby,
}

pub(super) struct Syntax {
    pub(super) root: Node,
    /// The text of each docstring and each run of documentation comments, which may hold examples.
    pub(super) docs: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Node {
    /// The grammar's name for it.
    pub(super) kind: &'static str,
    /// The grammar's name for its role in its parent. It is empty if there is none.
    pub(super) field: &'static str,
    /// The text of a leaf. It is empty for any other node.
    pub(super) text: String,
    pub(super) children: Vec<Node>,
    /// Its offset in the normalised text, in bytes.
    pub(super) start: usize,
}

impl Language {
    pub(super) fn of(path: &str) -> Option<Self> {
        Some(match path.rsplit_once('.')?.1 {
            "rs" => Self::Rust,
            "py" => Self::Python,
            "js" | "jsx" | "cjs" | "mjs" => Self::JavaScript,
            "ts" | "cts" | "mts" => Self::TypeScript,
            "tsx" => Self::Tsx,
            "go" => Self::Go,
            "java" => Self::Java,
            "rb" => Self::Ruby,
            _ => return None,
        })
    }

    /// Parses `text`. Returns `None` if it is too large or too broken. Lesser errors become nodes
    /// like any other.
    pub(super) fn parse(self, text: &str) -> Option<Syntax> {
        self.parse_with(text, Detail::ForTests)
    }

    /// Parses `text`, and keeps all that any tool could act on, such as type hints and the comments
    /// that steer a linter.
    pub(super) fn parse_strictly(self, text: &str) -> Option<Syntax> {
        self.parse_with(text, Detail::Strict)
    }

    fn parse_with(self, text: &str, detail: Detail) -> Option<Syntax> {
        if text.len() > MAX_BYTES {
            return None;
        }
        let text = normalised(text);
        let mut parser = Parser::new();
        let mut reports = 0;
        parser.set_language(self.grammar()).expect("a grammar that this tree-sitter can run");
        let mut keep_going = |_: &ParseState| {
            reports += 1;
            if reports > MAX_PROGRESS_REPORTS {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let options = ParseOptions::new().progress_callback(&mut keep_going);
        let mut read = |offset: usize, _| text.as_bytes().get(offset..).unwrap_or_default();
        let tree = parser.parse_with_options(&mut read, None, Some(options))?;
        Some(convert::convert(self, detail, &text, &tree))
    }

    fn grammar(self) -> &'static tree_sitter::Language {
        static GRAMMARS: LazyLock<[tree_sitter::Language; 8]> = LazyLock::new(|| {
            [
                tree_sitter_rust::LANGUAGE,
                tree_sitter_python::LANGUAGE,
                tree_sitter_javascript::LANGUAGE,
                tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
                tree_sitter_typescript::LANGUAGE_TSX,
                tree_sitter_go::LANGUAGE,
                tree_sitter_java::LANGUAGE,
                tree_sitter_ruby::LANGUAGE,
            ]
            .map(Into::into)
        });
        &GRAMMARS[self as usize]
    }
}

/// Returns `text` as it is parsed. The offsets of nodes are into this.
pub(super) fn normalised(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n") + "\n"
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.text == other.text && self.children == other.children
    }
}

impl Node {
    pub(super) fn leaf(kind: &'static str, text: &str) -> Self {
        Self { kind, text: text.to_owned(), ..Self::default() }
    }

    pub(super) fn branch(kind: &'static str, children: Vec<Self>) -> Self {
        Self { kind, children, ..Self::default() }
    }

    pub(super) fn child(&self, field: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.field == field)
    }

    pub(super) fn name(&self) -> &str {
        self.child("name").map_or("", |name| &name.text)
    }

    pub(super) fn is_block(&self) -> bool {
        matches!(self.kind, "block" | "statement_block")
    }

    pub(super) fn is_identifier(&self) -> bool {
        self.children.is_empty() && self.kind.contains("identifier")
    }

    /// Returns this node and all those below it, in the order of the text.
    pub(super) fn descendants(&self) -> impl Iterator<Item = &Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            let node = stack.pop()?;
            stack.extend(node.children.iter().rev());
            Some(node)
        })
    }

    /// Returns its tokens, apart from strings.
    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        let words = self.descendants().filter(|node| node.kind != "string");
        words.map(|node| node.text.as_str()).filter(|word| !word.is_empty())
    }

    pub(super) fn has_word(&self, words: &[&str]) -> bool {
        self.words().any(|word| words.contains(&word))
    }

    /// Returns all its tokens, joined with no spaces.
    pub(super) fn flat(&self) -> String {
        self.descendants().map(|node| node.text.as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Language::*;

    #[test]
    fn a_formatter_and_a_comment_change_no_tree() {
        for (language, before, after) in [
            (
                Rust,
                "fn a() { m!(b, [1, 2]); c(|x| x + 1); match d { 1 => e(), } }",
                "\u{feff}/// A.\r\nfn a() {\r\n m!(b, [1, 2,],); // B.\r\n c(|x| { x + 1 },); match d { 1 => { e() } } }",
            ),
            (
                Python,
                "def a(b):\n  for c, d in b: assert c == 'it\\'s'\n",
                "def a(\n    b: list,\n) -> None:\n    \"\"\"A.\"\"\"\n    for (c, d) in b:\n        # C.\n        assert (\n c == \"it's\"\n)\n",
            ),
            (JavaScript, "a(b => ({'c': 'd'}))", "/* A. */ a(\n(b) => ({ c: \"d\", }),\n);"),
            (TypeScript, "a<B>(b => b)", "a<B>((b) => b);"),
            (Tsx, "a(<B c='d'>e f</B>)", "a(\n<B c=\"d\">\n  e\n  f\n</B>,\n);"),
            (
                Go,
                "package a\nfunc b() { c(1); d() }",
                "package a\n\n// B.\nfunc b() {\n\tc(\n1,\n)\n\td()\n}\n",
            ),
        ] {
            let [before, after] = [before, after].map(|text| language.parse(text).unwrap().root);
            assert_eq!(before, after, "{language:?}");
        }
    }

    #[test]
    fn what_changes_the_meaning_changes_the_tree() {
        for (language, before, after) in [
            (Rust, "fn a() { (1 + 2) * 3 }", "fn a() { 1 + 2 * 3 }"),
            (Rust, "fn a() { m!(b, -c) }", "fn a() { m!(b -c) }"),
            (Rust, "fn a() { m!([0; 3]) }", "fn a() { m!([0, 3]) }"),
            (Rust, "fn a() { m!((1,)) }", "fn a() { m!((1)) }"),
            (Rust, "fn a() -> R { b() }", "fn a() -> R { b(); }"),
            (Python, "if a:\n  b()\nc()", "if a:\n  b()\n  c()"),
            (Python, "assert a, 'b'", "assert (a, 'b')"),
            (Python, "a = 'b\\n c'", "a = 'b\\n d'"),
            (Python, "a = 'b'", "a = b'b'"),
            (JavaScript, "a(`b ${c}`)", "a(`b  ${c}`)"),
            (Go, "package a", "//go:build never\npackage a"),
        ] {
            let [old, new] = [before, after].map(|text| language.parse(text).unwrap().root);
            assert_ne!(old, new, "{after}");
        }
    }
}
