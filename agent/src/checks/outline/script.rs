//! Finds the tests of JavaScript and TypeScript, where Jest, Vitest, Mocha, Playwright and
//! `node:test` are much alike.

use super::{Item, Place, Role, skips_itself};
use crate::checks::syntax::Node;

/// The condition under which Vitest runs tests in a file of code.
pub(super) const IN_SOURCE: &str = "import.meta.vitest";

const GROUPS: [&str; 6] = ["describe", "context", "suite", "xdescribe", "xcontext", "fdescribe"];
const TESTS: [&str; 7] = ["it", "test", "specify", "xit", "xtest", "fit", "Deno"];
const SKIPS: [&str; 7] = ["skip", "todo", "fixme", "xit", "xtest", "xdescribe", "xcontext"];
const EXCLUSIVES: [&str; 3] = ["only", "fit", "fdescribe"];
/// The beginnings of the names of calls that act on the tests around them.
const HOOKS: [&str; 12] = [
    "before", "after", "setup", "teardown", "mock", "doMock", "unmock", "spyOn", "stub", "useFake",
    "extend", "exit",
];

pub(super) fn read(items: &mut Vec<Item>, root: Node, is_test: bool) {
    let top = Place::default();
    if is_test {
        return statements(items, &top, &root.children);
    }
    for node in &root.children {
        if node.child("condition").is_some_and(|condition| condition.flat() == IN_SOURCE) {
            statements(items, &top, node.child("consequence").map_or(&[], |body| &body.children));
        }
    }
}

fn statements(items: &mut Vec<Item>, place: &Place, nodes: &[Node]) {
    for node in nodes {
        let node = match node.kind {
            "export_statement" => node.child("declaration").unwrap_or(node),
            "await_expression" => node.children.last().unwrap_or(node),
            _ => node,
        };
        match node.kind {
            "import_statement" => imports(items, place, node),
            "export_statement" if node.child("value").is_none() => {}
            "call_expression" => call(items, place, node),
            "lexical_declaration" | "variable_declaration" => {
                node.children.iter().for_each(|declarator| variables(items, place, declarator));
            }
            "assignment_expression" => {
                let name = node.child("left").map(Node::flat).unwrap_or_default();
                let role = if name.contains("exports") { Role::Helper } else { Role::Hook };
                items.push(place.item(role, &name, node.clone()));
            }
            "directive" if node.text.starts_with("@ts-") && node.text != "@ts-nocheck" => {}
            "directive" | "return_statement" => {
                items.push(place.item(Role::Hook, &node.flat(), node.clone()));
            }
            _ if !node.name().is_empty() => {
                items.push(place.item(Role::Helper, node.name(), node.clone()));
            }
            _ => items.push(place.item(Role::Other, "", node.clone())),
        }
    }
}

fn call(items: &mut Vec<Item>, place: &Place, node: &Node) {
    let (words, mut marks) = chain(node.child("function").unwrap_or(node));
    let has = |known: &[&str]| words.iter().any(|word| known.contains(word));
    let arguments = node.child("arguments").map_or(&[][..], |arguments| &arguments.children);
    let function = arguments.iter().rfind(|argument| argument.child("body").is_some());
    let first = words.first().copied().unwrap_or_default();
    let is_hook = words.iter().any(|word| HOOKS.iter().any(|start| word.starts_with(start)));
    let is_ours = !is_hook && (GROUPS.contains(&first) || TESTS.contains(&first));
    let Some((title, rest)) = arguments.split_first().filter(|_| is_ours) else {
        let role = if is_hook || is_ours { Role::Hook } else { Role::Other };
        return items.push(place.item(role, &words.join("."), node.clone()));
    };

    let options =
        rest.iter().filter(|option| option.child("body").is_none() && option.kind != "number");
    marks.extend(options.cloned());
    let has_option = |name: &str| {
        let mut options = rest
            .iter()
            .filter(|option| option.kind == "object")
            .flat_map(|option| &option.children);
        options.any(|option| option.flat() == format!("{name}:true"))
    };
    let is_plain = |word: &&str| {
        [&GROUPS[..], &TESTS, &SKIPS, &EXCLUSIVES].iter().any(|known| known.contains(word))
    };
    marks.extend(
        words.iter().filter(|word| !is_plain(word)).map(|word| Node::leaf("identifier", word)),
    );
    let mut place = Place {
        is_skipped: place.is_skipped
            || has(&SKIPS)
            || has_option("skip")
            || !has(&GROUPS) && function.is_some_and(skips_itself),
        is_exclusive: place.is_exclusive || has(&EXCLUSIVES) || has_option("only"),
        ..place.clone()
    };

    let name = title.flat();
    let body = function.and_then(|function| function.child("body")).filter(|_| has(&GROUPS));
    let Some(body) = body else {
        let function = function.cloned().unwrap_or_default();
        return items.push(Item { marks, ..place.item(Role::Test, &name, function) });
    };
    place = place.inside(&name);
    items.extend(marks.into_iter().map(|mark| place.item(Role::Hook, &name, mark)));
    statements(
        items,
        &place,
        if body.is_block() { &body.children } else { std::slice::from_ref(body) },
    );
}

/// Returns the names in a callee such as `it.skip.each(table)`, and the arguments among them.
fn chain(mut callee: &Node) -> (Vec<&str>, Vec<Node>) {
    let mut words = Vec::new();
    let mut arguments = Vec::new();
    while let Some(inner) = callee.child("object").or(callee.child("function")) {
        words.extend(callee.child("property").map(|property| property.text.as_str()));
        arguments.extend(callee.child("arguments").cloned());
        callee = inner;
    }
    words.push(&callee.text);
    words.reverse();
    (words, arguments)
}

fn variables(items: &mut Vec<Item>, place: &Place, declarator: &Node) {
    let Some(pattern) = declarator.child("name") else { return };
    let value = declarator.child("value").cloned().unwrap_or_default();
    let is_import = value.words().take(2).any(|word| matches!(word, "require" | "import"));
    let is_mock = value.has_word(&["spyOn", "stub"]) && value.child("body").is_none();
    for name in pattern.descendants().filter(|part| part.is_identifier() && part.field != "key") {
        items.push(match () {
            () if is_import => place.item(Role::Import, &name.text, value.clone()),
            () if is_mock => place.item(Role::Hook, &name.text, value.clone()),
            () => place.item(Role::Helper, &name.text, value.clone()),
        });
    }
}

fn imports(items: &mut Vec<Item>, place: &Place, statement: &Node) {
    let source = statement.child("source").map_or("", |source| &source.text);
    // A project may add the endings to all its imports, and mean the same files.
    let source = source.trim_end_matches(".js").trim_end_matches(".ts").trim_start_matches("node:");
    for part in statement.descendants() {
        match part.kind {
            "import_specifier" => {
                let name = part.child("alias").map_or(part.name(), |alias| &alias.text);
                items.push(place.import(name, [source, part.name()]));
            }
            "import_clause" | "namespace_import" => {
                let names = part.children.iter().filter(|name| name.is_identifier());
                items.extend(names.map(|name| place.import(&name.text, [source])));
            }
            _ => {}
        }
    }
}
