//! Tells a table of cases from a list that is a test's input or its expected value. A row that is
//! added to a table is one more test, while a row that is added to another list changes what the
//! test asserts.

use std::collections::{HashMap, HashSet};

use super::{is_assertion, is_subtest};
use crate::checks::syntax::Node;

/// Returns where each table in a file starts.
pub(super) fn find(root: &Node) -> HashSet<usize> {
    let direct = root.descendants().filter_map(cases_of).filter(|cases| is_list(cases));
    let mut tables: HashSet<_> = direct.map(|list| list.start).collect();
    for scope in std::iter::once(root).chain(root.descendants().filter(|node| node.is_block())) {
        let lists: Vec<_> = scope.children.iter().filter_map(named_list).collect();
        if lists.is_empty() {
            continue;
        }
        let uses = tally(scope.descendants());
        let uses_as_cases = tally(scope.descendants().filter_map(cases_of));
        for (name, list) in lists {
            let is_expected = ["want", "expect"].iter().any(|word| name.starts_with(word));
            // The name is used only as a table of cases, apart from its declaration.
            if !is_expected && uses_as_cases.get(name).is_some_and(|count| uses[name] == count + 1)
            {
                tables.insert(list.start);
            }
        }
    }
    tables
}

/// Returns the expression whose rows `node` checks, if `node` is a loop with assertions, a
/// `parametrize` or an `each`.
fn cases_of(node: &Node) -> Option<&Node> {
    let checks = || node.descendants().any(|word| is_assertion(word) || is_subtest(&word.text));
    let cases = match node.kind {
        "for_expression" => node.child("value").filter(|_| checks())?,
        "for_statement" | "for_in_statement" => {
            let clause = node.children.iter().find(|child| child.kind == "range_clause");
            clause.unwrap_or(node).child("right").filter(|_| checks())?
        }
        "call" | "call_expression" => {
            let callee = node.child("function")?;
            let arguments = &node.child("arguments")?.children;
            match callee.children.last().unwrap_or(callee).text.as_str() {
                "each" | "for" => arguments.first()?,
                "parametrize" => arguments.get(1)?,
                "fixture" => arguments.iter().find(|argument| argument.name() == "params")?,
                "forEach" | "for_each" => callee.children.first().filter(|_| checks())?,
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(unwrapped(cases))
}

/// Returns a list without what may stand around it: a borrow, a type, `vec!` or `.iter()`.
fn unwrapped(node: &Node) -> &Node {
    let inner = match node.kind {
        "reference_expression" | "composite_literal" | "macro_invocation" | "keyword_argument" => {
            node.children.last()
        }
        "as_expression" | "satisfies_expression" | "expression_list" => node.children.first(),
        "call" | "call_expression" => match node
            .child("function")
            .map(|callee| &callee.children[..])
        {
            Some([list, _, method]) if matches!(&*method.text, "iter" | "into_iter" | "items") => {
                Some(list)
            }
            _ => None,
        },
        _ => None,
    };
    inner.map_or(node, unwrapped)
}

pub(in crate::checks) fn is_list(node: &Node) -> bool {
    matches!(
        node.kind,
        "array"
            | "array_expression"
            | "dictionary"
            | "list"
            | "literal_value"
            | "token_list"
            | "tuple"
    )
}

fn named_list(statement: &Node) -> Option<(&str, &Node)> {
    let is_group = matches!(
        statement.kind,
        "lexical_declaration" | "var_declaration" | "variable_declaration"
    );
    let declaration = if is_group { statement.children.last()? } else { statement };
    let name = ["name", "pattern", "left"].iter().find_map(|field| declaration.child(field))?;
    let value = declaration.child("value").or(declaration.child("right"))?;
    let name = unwrapped(name);
    let value = unwrapped(value);
    (name.is_identifier() && is_list(value)).then_some((&name.text, value))
}

fn tally<'a>(nodes: impl Iterator<Item = &'a Node>) -> HashMap<&'a str, usize> {
    let mut counts = HashMap::new();
    for name in nodes.filter(|node| node.is_identifier()) {
        *counts.entry(name.text.as_str()).or_default() += 1;
    }
    counts
}
