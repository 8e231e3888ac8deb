//! Finds Rust's tests, which may be in the same file as the code, or in its documentation.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use super::{Item, Outline, Place, Role};
use crate::checks::syntax::{Language, Node, Syntax};

/// Attributes that change nothing of what a test does.
const INERT_ATTRIBUTES: [&str; 10] = [
    "allow",
    "clippy",
    "deny",
    "derive",
    "doc",
    "expect",
    "inline",
    "rustfmt",
    "track_caller",
    "warn",
];
/// The words after a fence with which rustdoc still takes the block for Rust.
const FENCE_WORDS: [&str; 6] =
    ["rust", "should_panic", "no_run", "compile_fail", "edition", "test_harness"];

pub(super) fn read(outline: &mut Outline, Syntax { root, docs }: Syntax, is_test: bool) {
    let top = Place::default();
    let is_for_tests = is_test
        || root
            .children
            .iter()
            .any(|node| node.kind == "inner_attribute_item" && is_cfg_test(node));
    declarations(outline, &top, root.children, is_for_tests);
    outline.items.extend(docs.iter().flat_map(|doc| examples(&top, doc)));
}

fn declarations(outline: &mut Outline, place: &Place, nodes: Vec<Node>, is_for_tests: bool) {
    let mut attributes = Vec::new();
    for node in nodes {
        if node.kind == "attribute_item" {
            attributes.push(node);
        } else {
            declaration(outline, place, node, std::mem::take(&mut attributes), is_for_tests);
        }
    }
    outline.code.extend(attributes);
}

fn declaration(
    outline: &mut Outline,
    place: &Place,
    mut node: Node,
    attributes: Vec<Node>,
    is_inside_tests: bool,
) {
    let is_test = node.kind == "function_item" && attributes.iter().any(marks_test);
    let body = node.child("body").filter(|body| body.kind == "declaration_list");
    // A module of tests is still one when its `cfg` is changed or taken away.
    let has_tests = (node.name().contains("test")
        || attributes.iter().any(|attribute| attribute_name(attribute) == "cfg"))
        && body.is_some_and(|body| body.children.iter().any(marks_test));
    let makes_tests = node.kind == "macro_invocation" && node.flat().contains("#test");
    let is_for_tests = is_inside_tests
        || is_test
        || has_tests
        || makes_tests
        || attributes.iter().any(is_cfg_test);
    let members = if body.is_some() { node.children.pop() } else { None };
    let name = if node.kind == "impl_item" { node.flat() } else { node.name().to_owned() };
    if !is_for_tests {
        outline.code.extend(attributes.into_iter().chain([node]));
        if let Some(members) = members {
            declarations(outline, &place.inside(&name), members.children, false);
            outline.code.push(Node::leaf("}", "}"));
        }
        return;
    }

    let marks: Vec<_> = attributes.into_iter().filter(|attribute| !is_inert(attribute)).collect();
    // A helper that moves to a module of its own must become public.
    node.children.retain(|child| child.kind != "visibility_modifier");
    if let Some(members) = members {
        let inner = place.inside(&name);
        outline.items.extend(marks.into_iter().map(|mark| inner.item(Role::Hook, &name, mark)));
        return declarations(outline, &inner, members.children, true);
    }
    let (role, name) = match node.kind {
        _ if is_test => (Role::Test, name),
        "use_declaration" => {
            let tree = node.child("argument").into_iter();
            return tree.for_each(|tree| imports(&mut outline.items, place, &[], tree));
        }
        "inner_attribute_item" if is_inert(&node) => return,
        "inner_attribute_item" => (Role::Hook, format!("#![{}]", attribute_name(&node))),
        "macro_invocation" => (Role::Other, node.words().take(3).collect()),
        _ if name.is_empty() => (Role::Other, name),
        _ => (Role::Helper, name),
    };
    let is_skipped = marks.iter().any(|mark| attribute_name(mark) == "ignore");
    outline.items.push(Item { marks, is_skipped, ..place.item(role, &name, node) });
}

fn imports(items: &mut Vec<Item>, place: &Place, prefix: &[&str], tree: &Node) {
    let own = tree.child("path").filter(|_| tree.kind != "scoped_identifier").unwrap_or(tree);
    let steps = own.words().filter(|word| !matches!(*word, "::" | "self"));
    let path: Vec<_> = prefix.iter().copied().chain(steps).collect();
    match tree.kind {
        "use_list" => tree.children.iter().for_each(|branch| imports(items, place, prefix, branch)),
        "scoped_use_list" => {
            tree.child("list").into_iter().for_each(|list| imports(items, place, &path, list));
        }
        _ => {
            let alias = tree.child("alias").map(|alias| alias.text.as_str());
            let name = alias.or(path.last().copied()).unwrap_or_default();
            items.push(place.import(name, path));
        }
    }
}

fn attribute(item: &Node) -> Option<&Node> {
    item.children.iter().find(|child| child.kind == "attribute")
}

fn attribute_name(item: &Node) -> String {
    attribute(item)
        .and_then(|attribute| attribute.children.first())
        .map(Node::flat)
        .unwrap_or_default()
}

/// Returns whether an attribute marks a test, as `test`, `tokio::test(…)`, `rstest` and
/// `test_case(…)` do.
fn marks_test(item: &Node) -> bool {
    let name = attribute_name(item);
    name.ends_with("test") || name.ends_with("test_case") || name == "quickcheck"
}

fn is_cfg_test(item: &Node) -> bool {
    let Some(condition) = attribute(item).and_then(|attribute| attribute.child("arguments")) else {
        return false;
    };
    let is_plain_test = |part: &Node| part.flat() == "test";
    attribute_name(item) == "cfg"
        && condition.children.iter().any(|part| match &part.children[..] {
            [all, list] if all.text == "all" => list.children.iter().any(is_plain_test),
            _ => is_plain_test(part),
        })
}

fn is_inert(item: &Node) -> bool {
    let first = attribute(item).and_then(|attribute| attribute.words().next());
    first.is_some_and(|word| INERT_ATTRIBUTES.contains(&word))
        || attribute(item).is_some_and(|attribute| attribute.flat() == "cfgtest")
}

/// Returns the code blocks in some documentation that rustdoc runs or compiles.
fn examples(place: &Place, doc: &str) -> Vec<Item> {
    let mut examples = Vec::new();
    let mut events = Parser::new(doc);
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(kind)) = event else { continue };
        let fence = if let CodeBlockKind::Fenced(words) = &kind { words } else { "" };
        let words: Vec<_> = fence.split([',', ' ']).filter(|word| !word.is_empty()).collect();
        if !words.iter().all(|word| FENCE_WORDS.iter().any(|known| word.starts_with(known))) {
            continue;
        }
        let pieces = events.by_ref().map_while(|event| match event {
            Event::Text(piece) => Some(piece.into_string()),
            _ => None,
        });
        let text: String = pieces.collect();
        // A line that starts with `# ` is hidden from readers, and runs all the same.
        let lines = text.lines().map(str::trim).filter(|line| *line != "#");
        let lines: Vec<_> = lines.map(|line| line.strip_prefix("# ").unwrap_or(line)).collect();
        let function = format!("fn example() {{\n{}\n}}", lines.join("\n"));
        let node = Language::Rust
            .parse(&function)
            .map_or(Node::leaf("string", &text), |syntax| syntax.root);
        let name = lines.iter().find(|line| line.contains("assert")).or(lines.last());
        let marks =
            words.iter().filter(|word| **word != "rust").map(|word| Node::leaf("identifier", word));
        let example = place.item(Role::Example, name.unwrap_or(&""), node);
        examples.push(Item { marks: marks.collect(), ..example });
    }
    examples
}
