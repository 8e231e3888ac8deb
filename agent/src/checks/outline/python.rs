//! Finds the tests of pytest, unittest and doctest.

use std::collections::HashSet;

use super::{Item, Place, Role, skips_itself};
use crate::checks::syntax::{Node, Syntax};

/// The beginnings of the names that a runner looks for by itself.
const HOOKS: [&str; 11] = [
    "setUp",
    "tearDown",
    "asyncSetUp",
    "asyncTearDown",
    "pytest_",
    "pytestmark",
    "collect_ignore",
    "load_tests",
    "__test__",
    "__unittest",
    "failureException",
];
const FIXTURE_LEVELS: [&str; 5] = ["", "_module", "_class", "_method", "_function"];

pub(super) fn read(items: &mut Vec<Item>, Syntax { root, docs }: Syntax, is_test: bool) {
    let top = Place::default();
    if is_test {
        statements(items, &top, root.children);
    }
    // A later definition of the same name takes a test's place.
    let mut later = HashSet::new();
    for item in items.iter_mut().rev() {
        let is_replaced = !later.insert((item.scope.clone(), item.name.clone()));
        item.is_skipped |= is_replaced && item.role == Role::Test;
    }
    items.extend(docs.iter().filter_map(|doc| doctest(&top, doc)));
}

fn statements(items: &mut Vec<Item>, place: &Place, nodes: Vec<Node>) {
    for mut node in nodes {
        let mut marks = Vec::new();
        if node.kind == "decorated_definition" {
            marks = node.children;
            node = marks.pop().unwrap_or_default();
        }
        match node.kind {
            "function_definition" => items.push(function(place, node, marks)),
            "class_definition" => class(items, place, node, marks),
            "import_statement" | "import_from_statement" => imports(items, place, &node),
            "assignment" | "augmented_assignment" => {
                let target = node.child("left").cloned().unwrap_or_default();
                let name = target.flat();
                let is_patch = matches!(target.kind, "attribute" | "subscript");
                let role = if is_patch || is_hook(&name) { Role::Hook } else { Role::Helper };
                items.push(place.item(role, &name, node));
            }
            "call" | "delete_statement" | "raise_statement" => {
                let name = node.child("function").map(Node::flat).unwrap_or_default();
                items.push(place.item(Role::Hook, &name, node));
            }
            "pass_statement" | "ellipsis" | "future_import_statement" => {}
            // No runner takes these branches.
            "if_statement"
                if node.child("condition").is_some_and(|condition| {
                    condition.has_word(&["TYPE_CHECKING", "__name__"])
                }) => {}
            _ => items.push(place.item(Role::Other, "", node)),
        }
    }
}

fn function(place: &Place, node: Node, marks: Vec<Node>) -> Item {
    let name = node.name().to_owned();
    let has_mark = |word| marks.iter().any(|mark| mark.has_word(&[word]));
    let role = match () {
        () if is_hook(&name) && !has_mark("fixture") || has_mark("autouse") => Role::Hook,
        () if name.starts_with("test") && !has_mark("fixture") => Role::Test,
        () => Role::Helper,
    };
    let is_skipped = place.is_skipped || marks.iter().any(is_skip_mark) || skips_itself(&node);
    Item { marks, is_skipped, ..place.item(role, &name, node) }
}

fn class(items: &mut Vec<Item>, place: &Place, mut node: Node, marks: Vec<Node>) {
    let name = node.name().to_owned();
    let mut inner = place.inside(&name);
    let (skips, mut marks): (Vec<_>, Vec<_>) = marks.into_iter().partition(is_skip_mark);
    inner.is_skipped |= !skips.is_empty();
    match node.child("superclasses").filter(|bases| !matches!(&*bases.flat(), "" | "object")) {
        Some(bases) => marks.push(bases.clone()),
        // pytest passes over such a class, unless another inherits from it.
        None if !name.starts_with("Test") => marks.push(Node::leaf("uncollected", "")),
        None => {}
    }
    items.push(place.item(Role::Helper, &name, Node::leaf("class", "")));
    items.extend(marks.into_iter().map(|mark| inner.item(Role::Hook, &name, mark)));
    statements(items, &inner, node.children.pop().unwrap_or_default().children);
}

fn imports(items: &mut Vec<Item>, place: &Place, statement: &Node) {
    let module = statement.child("module_name").map(Node::flat).unwrap_or_default();
    let is_imported = |part: &&Node| part.field == "name" || part.kind == "wildcard_import";
    for imported in statement.children.iter().filter(is_imported) {
        let original = imported.child("name").unwrap_or(imported).flat();
        let name = imported.child("alias").map_or(&original, |alias| &alias.text);
        items.push(place.import(name, [module.as_str(), &original]));
    }
}

fn is_hook(name: &str) -> bool {
    let level = name.strip_prefix("setup").or(name.strip_prefix("teardown"));
    level.is_some_and(|level| FIXTURE_LEVELS.contains(&level))
        || HOOKS.iter().any(|start| name.starts_with(start))
}

fn is_skip_mark(decorator: &Node) -> bool {
    let Some(mark) = decorator.children.last() else { return false };
    mark.child("function").unwrap_or(mark).words().last() == Some("skip")
}

/// Returns a docstring's examples, as one block with a statement for each prompt and its output.
fn doctest(place: &Place, doc: &str) -> Option<Item> {
    let mut examples = Vec::<Node>::new();
    let mut is_open = false;
    for line in doc.lines().map(str::trim) {
        if line.starts_with(">>>") {
            examples.push(Node::leaf("string", line));
        } else if let Some(example) = examples.last_mut().filter(|_| is_open && !line.is_empty()) {
            example.text.extend(["\n", line]);
        }
        is_open = line.starts_with(">>>") || is_open && !line.is_empty();
    }
    let name = examples.first()?.text.lines().next()?.to_owned();
    Some(place.item(Role::Example, &name, Node::branch("block", examples)))
}
