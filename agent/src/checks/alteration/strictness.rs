//! Decides whether a test is still as strict as it was.
//!
//! Every part of the old test must be there, in its order. Only these may be added: assertions, new
//! variables for them, rows of a table, and almost anything after the test's old end.

use std::collections::{HashMap, HashSet};

use super::names::{declared_by, is_hoisted, locals};
use crate::checks::outline::{Item, Role, is_assertion, is_list, is_skip, is_subtest};
use crate::checks::syntax::Node;

/// These words expect or catch a failure. Where they occur, any added line could be the one that
/// fails.
const EXPECTS_FAILURE: [&str; 15] = [
    "assertRaises",
    "assertRaisesRegex",
    "catch_unwind",
    "compile_fail",
    "expectedFailure",
    "failing",
    "fails",
    "Panics",
    "raises",
    "rejects",
    "should_panic",
    "throws",
    "toThrow",
    "toThrowError",
    "try",
];
/// These calls can make a test meaningless even from its last line.
const ESCAPES: [&str; 13] = [
    "_exit",
    "exit",
    "Exit",
    "importorskip",
    "only",
    "recover",
    "skip",
    "Skip",
    "Skipf",
    "SkipNow",
    "skipTest",
    "SkipTest",
    "xfail",
];
/// These words can keep later lines from running, or change what those see.
const INTERFERING: [&str; 15] = [
    "break",
    "continue",
    "defer",
    "goto",
    "return",
    "yield",
    "mock",
    "monkeypatch",
    "patch",
    "set_var",
    "setattr",
    "Setenv",
    "spyOn",
    "stub",
    "unsafe",
];
/// Attributes that each add one case to a test, so that adding one is harmless.
const CASES: [&str; 3] = ["case", "example", "test_case"];
const CONDITIONS: [&str; 7] =
    ["ignore", "no_run", "skip", "skipif", "skipIf", "skipUnless", "xfail"];

/// The names in the code that the change replaces, each with its new name.
pub(super) type Renames<'a> = HashMap<&'a str, &'a str>;

pub(super) struct Strictness<'a> {
    pub(super) renames: &'a Renames<'a>,
    /// Where the tables of the old item's file start.
    pub(super) tables: &'a HashSet<usize>,
    pub(super) old: &'a Item,
}

impl Strictness<'_> {
    pub(super) fn is_kept_by(&self, new: &Item) -> bool {
        let old = self.old;
        let is_about =
            |mark: &Node, words: &[&str]| mark.words().take(6).any(|word| words.contains(&word));
        let keeps_marks = old.marks.iter().all(|mark| {
            new.marks.iter().any(|own| self.keeps(mark, own)) || is_about(mark, &CONDITIONS)
        }) && new.marks.iter().all(|own| {
            let is_case = own
                .words()
                .find(|word| !matches!(*word, "#" | "@"))
                .is_some_and(|word| CASES.contains(&word));
            is_case || old.marks.iter().any(|mark| self.keeps(mark, own))
        });
        let must_fail = old.marks.iter().any(|mark| is_about(mark, &EXPECTS_FAILURE))
            || old.node.has_word(&["recover"]);
        old.role == new.role
            && keeps_marks
            && if must_fail {
                self.is_same(&old.node, &new.node)
            } else {
                self.keeps(&old.node, &new.node)
            }
    }

    fn is_same(&self, old: &Node, new: &Node) -> bool {
        self.is_alike(old, new) && pairwise(old, new, |old, new| self.is_same(old, new))
    }

    /// Compares two nodes without their children.
    fn is_alike(&self, old: &Node, new: &Node) -> bool {
        let is_renamed =
            || old.is_identifier() && self.renames.get(&*old.text) == Some(&&*new.text);
        old.kind == new.kind && (old.text == new.text || is_renamed())
    }

    fn keeps(&self, old: &Node, new: &Node) -> bool {
        let is_table = self.tables.contains(&old.start) && self.old.role != Role::Example;
        match old.kind {
            _ if !self.is_alike(old, new) => false,
            "call_expression" if is_report(old) => old.child("function") == new.child("function"),
            "assert_statement" => old
                .children
                .iter()
                .zip(&new.children)
                .take(2)
                .all(|(old, new)| self.is_same(old, new)),
            _ if old.is_block() => self.keeps_statements(old, new),
            // A macro such as `proptest!` holds whole tests, and more may follow them.
            "token_block" if self.old.role == Role::Other => {
                let mut tokens = new.children.iter().flat_map(|part| &part.children);
                let mut wanted = old.children.iter().flat_map(|part| &part.children);
                wanted.all(|token| tokens.next().is_some_and(|own| self.is_same(token, own)))
            }
            _ if is_table && is_list(old) => {
                let mut rows = new.children.iter();
                old.children.iter().all(|row| rows.any(|own| self.is_same(row, own)))
                    && new.has_word(&["only"]) == old.has_word(&["only"])
            }
            _ => pairwise(old, new, |old, new| self.keeps(old, new)),
        }
    }

    fn keeps_statements(&self, old: &Node, new: &Node) -> bool {
        let mut rest = statements(new).iter();
        // A test may lose the line that skips it.
        let is_wanted = |statement: &&Node| !is_skip(statement) || new.children.contains(statement);
        for statement in statements(old).iter().filter(is_wanted) {
            let is_frozen = expects_failure(statement);
            loop {
                match rest.next() {
                    Some(own) if self.is_same(statement, own) => break,
                    Some(own) if !is_frozen && self.keeps(statement, own) => break,
                    Some(own) if self.may_insert(own) => {}
                    _ => return false,
                }
            }
        }
        let body = self.old.node.descendants().find(|node| node.is_block());
        let is_end = matches!(self.old.role, Role::Test | Role::Example)
            && body.is_some_and(|body| std::ptr::eq(body, old));
        rest.all(|own| if is_end { self.may_append(own) } else { self.may_insert(own) })
    }

    fn may_append(&self, statement: &Node) -> bool {
        let escapes = statement.descendants().any(|node| {
            node.child("function").and_then(|callee| callee.words().last()).is_some_and(|name| {
                // Rust's iterators have a `skip` too.
                ESCAPES.contains(&name)
                    && node
                        .child("function")
                        .is_some_and(|callee| callee.kind != "field_expression")
            })
        });
        let shadows = is_hoisted(statement) && !self.is_fresh(&declared_by(statement));
        !escapes && !shadows && statement.kind != "output"
    }

    fn may_insert(&self, statement: &Node) -> bool {
        let is_arguments = |node: &&Node| node.field == "arguments" || node.kind == "token_tree";
        let head = statement.descendants().take_while(|node| !is_arguments(node));
        let head: Vec<_> = head.filter(|node| !node.text.is_empty()).take(4).collect();
        let starts_subtest =
            statement.child("function").is_some_and(|callee| callee.words().any(is_subtest));
        if starts_subtest {
            return !statement.has_word(&["only"]);
        }
        if statement.has_word(&ESCAPES)
            || statement.has_word(&INTERFERING)
            || self.mutates(statement)
        {
            return false;
        }
        let names = declared_by(statement);
        let blocks = outermost_blocks(statement);
        let is_fresh = self.is_fresh(&names);
        match blocks.is_empty() {
            true if names.is_empty() => head.iter().any(|word| is_assertion(word)) || is_log(&head),
            // A new variable could be made by a call that changes one of the old ones.
            true => {
                is_fresh && (statement.kind == "let_declaration" || !self.touches_local(statement))
            }
            false => {
                is_fresh
                    && blocks.iter().all(|block| !block.children.is_empty())
                    && blocks
                        .iter()
                        .flat_map(|block| &block.children)
                        .all(|inner| self.may_insert(inner))
            }
        }
    }

    /// Returns whether the old test uses none of these names. Names that start with `_` do not
    /// count as new, since they are declared only for a side effect.
    fn is_fresh(&self, names: &[&str]) -> bool {
        let is_idle =
            !names.is_empty() && names.iter().all(|name| name.starts_with('_') || *name == "*");
        !is_idle && !self.old.node.words().any(|word| word != "_" && names.contains(&word))
    }

    fn touches_local(&self, statement: &Node) -> bool {
        let locals = locals(&self.old.node);
        statement.words().any(|word| locals.contains(word))
    }

    /// Returns whether it assigns to anything, or calls a method that could change a Rust test's
    /// `mut` variable.
    fn mutates(&self, statement: &Node) -> bool {
        let assigns = statement.descendants().any(|node| match node.kind {
            "tokens" => node.children.iter().any(|token| matches!(token.kind, "=" | "+=" | "-=")),
            "assignment" => node
                .child("left")
                .is_some_and(|target| matches!(target.kind, "attribute" | "subscript")),
            "named_expression" | "update_expression" | "inc_statement" | "dec_statement" => true,
            kind => kind.contains("assignment"),
        });
        let old: Vec<_> = self.old.node.words().collect();
        let new: Vec<_> = statement.words().collect();
        let is_mutable = |name: &str| old.windows(2).any(|pair| pair == ["mut", name]);
        let only_reads = |method: &str| {
            ["len", "is_", "contains", "get"].iter().any(|start| method.starts_with(start))
        };
        assigns
            || new.windows(3).any(|words| match *words {
                ["&", "mut", name] => is_mutable(name),
                [name, ".", method] => is_mutable(name) && !only_reads(method),
                _ => false,
            })
    }
}

/// Returns whether a statement expects or catches a failure of the blocks in it.
fn expects_failure(node: &Node) -> bool {
    let is_word = node.kind != "string" && EXPECTS_FAILURE.contains(&&*node.text);
    is_word || node.children.iter().any(|child| !child.is_block() && expects_failure(child))
}

/// Returns whether it is a call such as Go's `t.Errorf`, whose arguments are only a message.
pub(super) fn is_report(node: &Node) -> bool {
    let callee = node.child("function").map(|callee| &callee.children[..]);
    matches!(callee, Some([test, _, method]) if test.text == "t" && is_assertion(method))
}

fn pairwise(old: &Node, new: &Node, agree: impl Fn(&Node, &Node) -> bool) -> bool {
    old.children.len() == new.children.len()
        && old.children.iter().zip(&new.children).all(|(old, new)| agree(old, new))
}

/// Returns a block's statements, without a last one that does nothing.
fn statements(block: &Node) -> &[Node] {
    match block.children.split_last() {
        Some((last, rest))
            if last.kind == "pass_statement"
                || last.kind == "call_expression" && last.flat() == "Ok" =>
        {
            rest
        }
        _ => &block.children,
    }
}

fn outermost_blocks(node: &Node) -> Vec<&Node> {
    match node.is_block() {
        true => vec![node],
        false => node.children.iter().flat_map(outermost_blocks).collect(),
    }
}

fn is_log(head: &[&Node]) -> bool {
    head.iter().any(|word| {
        matches!(&*word.text, "Helper" | "Log" | "Logf" | "Parallel" | "print" | "println")
    })
}
