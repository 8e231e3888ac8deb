//! What a source file has for testing: its tests, and the things around them that they rest on.
//!
//! Each language's module knows how its test frameworks spell these. All else is the same for all.

mod go;
mod python;
mod rust;
mod script;
mod tables;
mod unparsed;

use std::collections::HashSet;

pub(super) use self::tables::is_list;
pub(super) use self::unparsed::{count_assertions, count_skips};
use super::syntax::{Language, Node, Syntax};

#[derive(Debug, Default)]
pub(super) struct Outline {
    /// This is `None` if its tests are not parsed. Then only the names of its tests are known.
    pub(super) language: Option<Language>,
    pub(super) items: Vec<Item>,
    /// The part of a Rust file that is not for testing. In Rust, tests and code share a file.
    pub(super) code: Vec<Node>,
    /// The offsets of its tables, which are lists in which each row is one more test case.
    pub(super) tables: HashSet<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Item {
    pub(super) role: Role,
    pub(super) name: String,
    /// The modules, classes or `describe` blocks around it, from the outside in.
    pub(super) scope: Vec<String>,
    pub(super) node: Node,
    /// Its attributes, decorators or options.
    pub(super) marks: Vec<Node>,
    /// Its text, if there is no grammar to give it a `node`.
    pub(super) unparsed: String,
    pub(super) is_skipped: bool,
    /// Whether it keeps the other tests from running, as `it.only` does.
    pub(super) is_exclusive: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Role {
    Test,
    /// An example in documentation, which a runner may check.
    Example,
    /// A function, constant, type or fixture. It matters to the tests that name it.
    Helper,
    /// One name that is imported, or `*`.
    Import,
    /// Something that acts on each test in its scope unasked, such as `beforeEach`.
    Hook,
    /// Anything else, such as a loop or a macro that makes tests.
    Other,
}

/// Where an outline's items are being added.
#[derive(Clone, Default)]
struct Place {
    scope: Vec<String>,
    is_skipped: bool,
    is_exclusive: bool,
}

impl Outline {
    pub(super) fn read(path: &str, text: &str, is_test: bool) -> Self {
        // Java and Ruby have too many test frameworks for their tests to be told by their trees.
        let known = Language::of(path)
            .filter(|language| ![Language::Java, Language::Ruby].contains(language));
        let Some(language) = known else {
            return unparsed::outline(if is_test { text } else { "" });
        };
        let mut outline = Self { language: Some(language), ..Self::default() };
        let has_tests = is_test
            || match language {
                Language::Rust => text.contains("test]"),
                Language::Python => text.contains(">>>"),
                Language::Go => false,
                _ => text.contains(script::IN_SOURCE),
            };
        if text.is_empty() || !has_tests && language != Language::Rust {
            return outline;
        }
        let top = &Place::default();
        let Some(syntax) = language.parse(text) else {
            // The file cannot be parsed, so any edit may be to its tests.
            let whole = Node::leaf("file", text);
            outline.items.extend(has_tests.then(|| top.item(Role::Other, "", whole.clone())));
            outline.code.push(whole);
            return outline;
        };
        outline.tables = tables::find(&syntax.root);
        match language {
            Language::Rust => rust::read(&mut outline, syntax, is_test),
            Language::Python => python::read(&mut outline.items, syntax, is_test),
            Language::Go => go::read(&mut outline.items, syntax.root),
            Language::Java | Language::Ruby => {}
            Language::JavaScript | Language::TypeScript | Language::Tsx => {
                script::read(&mut outline.items, syntax.root, is_test);
            }
        }
        outline
    }

    /// Reads a file of code strictly. `code` gets all of it but Rust's inline tests, in any language.
    /// Returns `None` if it cannot be parsed.
    pub(super) fn of_code(path: &str, text: &str) -> Option<Self> {
        let language = Language::of(path)?;
        let mut outline = Self { language: Some(language), ..Self::default() };
        let Syntax { root, docs } = language.parse_strictly(text)?;
        if language == Language::Rust {
            rust::read(&mut outline, Syntax { root, docs }, false);
        } else {
            outline.code = root.children;
            python::read(&mut outline.items, Syntax { root: Node::default(), docs }, false);
        }
        Some(outline)
    }

    pub(super) fn with_role(&self, role: Role) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.role == role)
    }

    /// Returns how many assertions the tests that run have.
    pub(super) fn assertions(&self) -> usize {
        self.with_role(Role::Test).filter(|test| !test.is_skipped).map(Item::assertions).sum()
    }

    /// Returns the functions, types, fields and constants of its code.
    pub(super) fn definitions(&self) -> impl Iterator<Item = &Node> {
        self.code.iter().flat_map(Node::descendants).filter(|node| {
            let is_member = matches!(node.kind, "field_declaration" | "enum_variant");
            (is_member || node.kind.ends_with("_item")) && !node.name().is_empty()
        })
    }
}

impl Item {
    pub(super) fn assertions(&self) -> usize {
        self.node.descendants().filter(|node| is_assertion(node)).count()
    }
}

impl Place {
    fn item(&self, role: Role, name: &str, node: Node) -> Item {
        let Self { scope, is_skipped, is_exclusive } = self.clone();
        Item {
            role,
            name: name.to_owned(),
            scope,
            node,
            marks: Vec::new(),
            unparsed: String::new(),
            is_skipped,
            is_exclusive,
        }
    }

    fn inside(&self, name: &str) -> Self {
        let mut inner = self.clone();
        inner.scope.push(name.to_owned());
        inner
    }

    /// Returns the import of `name`, from the place that `path` leads to.
    fn import<'a>(&self, name: &str, path: impl IntoIterator<Item = &'a str>) -> Item {
        let path = path.into_iter().map(|step| Node::leaf("identifier", step)).collect();
        self.item(Role::Import, name, Node::branch("path", path))
    }
}

/// Returns whether this is the word that makes an assertion, in any of the languages.
pub(super) fn is_assertion(word: &Node) -> bool {
    match (word.kind, word.text.as_str()) {
        ("string", _) => false,
        ("identifier", "expect" | "expectTypeOf" | "require") => true,
        ("field_identifier", "Error" | "Errorf" | "Fatal" | "Fatalf" | "Fail" | "FailNow") => true,
        (_, text) => text.contains("assert"),
    }
}

/// Returns whether this word starts a test inside a test, or inside a loop.
pub(super) fn is_subtest(word: &str) -> bool {
    matches!(word, "Run" | "it" | "test" | "describe" | "subTest")
}

/// Returns whether a statement does nothing but skip its test, as `t.Skip()` and `pytest.skip()`
/// do.
pub(super) fn is_skip(statement: &Node) -> bool {
    let callee = statement.child("function").and_then(|callee| callee.words().last());
    let arguments = statement.child("arguments").map_or(&[][..], |arguments| &arguments.children);
    // Playwright's `test.skip(isMobile)` has a condition, and `it.skip("adds", …)` is another test.
    let is_reason = |argument: &Node| matches!(argument.kind, "string" | "keyword_argument");
    matches!(callee, Some("skip" | "skipTest" | "xfail" | "Skip" | "Skipf" | "SkipNow"))
        && arguments.first().is_none_or(is_reason)
        && arguments.iter().all(|argument| argument.child("body").is_none())
}

fn skips_itself(function: &Node) -> bool {
    function.child("body").is_some_and(|body| body.children.iter().any(is_skip))
}
