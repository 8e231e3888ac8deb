//! Tells an edit that changes only comments, documentation or layout from one that changes code.

use std::sync::LazyLock;

use regex::Regex;

use super::outline::{Outline, Role};
use super::syntax::Node;
use crate::patterns::pattern;

/// Matches the line that gives a package its own version, which every release changes.
static OWN_VERSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?m)^((?:(?:export|pub|const|static|var) )*(?:__version__|VERSION|Version|version)(?:: &?\w+)? = ["'])v?\d+\.\d+\.\d+[\w.+-]*"#,
    )
});

/// Returns whether a parser shows that both `texts` of the file have the same code and the same
/// doctests. Rust's inline tests do not count.
pub(super) fn is_cosmetic(path: &str, texts: &[String; 2]) -> bool {
    let read = |text: &String| Outline::of_code(path, &OWN_VERSION.replace(text, "${1}"));
    let [Some(old), Some(new)] = texts.each_ref().map(read) else { return false };
    // Bytes that are not UTF-8 have all become this character, so a change to them cannot be seen.
    let mut leaves = code(&new).flat_map(Node::descendants);
    let is_legible = !leaves.any(|leaf| leaf.text.contains(char::REPLACEMENT_CHARACTER));
    is_legible && code(&old).eq(code(&new)) && examples(&old).eq(examples(&new))
}

fn code(outline: &Outline) -> impl Iterator<Item = &Node> {
    outline.code.iter().filter(|node| !is_doc_attribute(node))
}

fn examples(outline: &Outline) -> impl Iterator<Item = (&Node, &[Node])> {
    outline.with_role(Role::Example).map(|example| (&example.node, &example.marks[..]))
}

/// Returns whether this is Rust's `#[doc(…)]`. With `=`, it could bring in doctests.
fn is_doc_attribute(node: &Node) -> bool {
    let attribute = node.children.iter().find(|child| child.kind == "attribute");
    attribute.is_some_and(|attribute| {
        attribute.words().next() == Some("doc") && attribute.child("arguments").is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrong<'a>(expected: bool, rows: &'a [[&'a str; 3]]) -> Vec<&'a str> {
        let is_wrong = |[path, old, new]: &&[&str; 3]| {
            is_cosmetic(path, &[(*old).to_owned(), (*new).to_owned()]) != expected
        };
        rows.iter().filter(is_wrong).map(|[.., new]| *new).collect()
    }

    #[test]
    fn comments_documentation_and_layout_are_cosmetic() {
        let rows = [
            [
                "a.py",
                "def a(b):\n  return 'c'",
                "def a(\n    b,\n):\n    \"\"\"A.\"\"\"\n    return \"c\"  # C.",
            ],
            [
                "a.py",
                "def a():\n  '''Old.\n\n  >>> a()\n  1\n  '''",
                "def a():\n  '''New.\n\n  >>> a()\n  1\n  '''",
            ],
            ["a.py", "a[1, 2]", "\u{feff}a[\r\n1,\r\n2,\r\n]"],
            ["a.py", "a() # \u{fffd}", "a() # \u{fffd}."],
            ["a.py", "__version__ = '1.2.3'", "__version__ = '1.3.0rc1'"],
            [
                "a.ts",
                "const a = (b: B) => b",
                "/** A.\n * @example a(1) */\nconst a = (b: B) => b;",
            ],
            ["a.js", "for (;a;) b([1,2])", "for (; a; ) b([1, 2,]);"],
            [
                "a.go",
                "package a\nimport (\"b\"\n\"a\")",
                "// Package a. See: https://a.b\npackage a\nimport (\"a\"\n\"b\")",
            ],
            ["a.rs", "use b::{d, c}; use a;", "//! A.\nuse a;\nuse b::{c, d};"],
            ["a.rs", "#![doc(html_root_url = \"a/1\")]", "#![doc(html_root_url = \"a/2\")]"],
            ["a.rs", "fn a() {}", "fn a() {}\n#[cfg(test)] mod tests { #[test] fn b() {} }"],
            [
                "a.rs",
                "fn a() { m!(b=>c, d::e<'f>, &g, #h) }",
                "fn a() {\n m!(b => c, d::e<'f>, &g, #h); // I.\n}",
            ],
            [
                "A.java",
                "class A { int b() { return 1; } }",
                "/** A. */\nclass A {\n int b() { return 1; } // B.\n}",
            ],
            ["a.rb", "def a(b) b + 1 end", "# A.\ndef a(b)\n  b + 1 # B.\nend"],
        ];
        assert_eq!(wrong(true, &rows), [""; 0]);
    }

    #[test]
    fn directives_doctests_and_all_that_a_tool_acts_on_are_code() {
        let rows = [
            ["a.py", "import a", "import a  # noqa: F401"],
            ["a.py", "a = b", "a = b  # type: ignore"],
            ["a.py", "a()", "a()  # pragma: no cover"],
            ["a.py", "a()", "#!/bin/sh\na()"],
            ["a.py", "class A:\n  b: int = 1", "class A:\n  b: str = 1"],
            ["a.py", "a()", "f'{b()}'\na()"],
            ["a.py", "a[1]", "a[1,]"],
            ["a.py", "'''\n>>> a()\n1\n'''", "'''\n>>> a()\n2\n'''"],
            ["a.py", "if a:\n  b()\nc()", "if a:\n  b()\n  c()"],
            ["a.py", "MIN_VERSION = '1.2.3'", "MIN_VERSION = '1.2.4'"],
            ["a.py", "a = '\u{fffd}'", "a = '\u{fffd}' "],
            ["a.ts", "a()", "// @ts-ignore\na()"],
            ["a.js", "a()", "a() // eslint-disable-line"],
            ["a.js", "a()", "/* #__PURE__ */ a()"],
            ["a.js", "for (a;;) b()", "for (;a;) b()"],
            ["a.js", "[a, b] = c", "[a, , b] = c"],
            ["a.jsx", "<p>a <b/></p>", "<p>a<b/></p>"],
            ["a.go", "package a", "//go:build linux\npackage a"],
            ["a.go", "package a\nvar b = 1", "package a\nvar b = 1 //nolint"],
            [
                "a.go",
                "package a\n// int b = 1;\nimport \"C\"",
                "package a\n// int b = 2;\nimport \"C\"",
            ],
            [
                "a.rs",
                "/// ```\n/// a(1);\n/// ```\nfn a() {}",
                "/// ```\n/// a(2);\n/// ```\nfn a() {}",
            ],
            ["a.rs", "fn a() {}", "#[allow(unused)] fn a() {}"],
            ["a.rs", "#[cfg(a)] use b; use a;", "#[cfg(a)] use a; use b;"],
            [
                "a.rs",
                "macro_rules! m { ($($a:tt),*) => {} }",
                "macro_rules! m { ($($a:tt);*) => {} }",
            ],
            ["a.rs", "macro_rules! m { (a, b) => {} }", "macro_rules! m { (a b) => {} }"],
            ["A.java", "class A { int[] b; }", "class A { int[][] b; }"],
            ["a.rb", "a = '#{b}'", "a = \"#{b}\""],
            ["a.rb", "a", "# frozen_string_literal: true\na"],
            ["a.rb", "a = <<~B\n  c\nB", "a = <<~B\n  c\n\nB"],
            ["a.nim", "a()", "a() # There is no grammar for this."],
        ];
        assert_eq!(wrong(false, &rows), [""; 0]);
    }
}
