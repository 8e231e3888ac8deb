//! Finds the tests of Go's `testing` package, and testify's suites.

use super::{Item, Place, Role, skips_itself};
use crate::checks::syntax::Node;

const HOOKS: [&str; 6] = ["init", "TestMain", "Setup", "TearDown", "BeforeTest", "AfterTest"];

pub(super) fn read(items: &mut Vec<Item>, root: Node) {
    let top = Place::default();
    for node in root.children {
        match node.kind {
            "package_clause" => {}
            "function_declaration" | "method_declaration" => items.extend(function(&top, node)),
            "import_declaration" => {
                for import in node.descendants().filter(|part| part.kind == "import_spec") {
                    let path = import.child("path").map_or("", |path| path.text.trim_matches('"'));
                    let name = import.child("name").map(Node::flat);
                    let name = name.as_deref().or(path.rsplit('/').next()).unwrap_or_default();
                    items.push(top.import(name, [path]));
                }
            }
            "const_declaration" | "type_declaration" | "var_declaration" => {
                let specs = node.children.iter().flat_map(|child| match child.kind {
                    "var_spec_list" => &child.children[..],
                    _ => std::slice::from_ref(child),
                });
                for spec in specs.filter(|spec| !spec.name().is_empty()) {
                    let role = if spec.name() == "_" { Role::Other } else { Role::Helper };
                    items.push(top.item(role, spec.name(), spec.clone()));
                }
            }
            "directive" if node.text.contains("build ") => {
                items.push(top.item(Role::Hook, "its build constraint", node));
            }
            "directive" | "output" => {}
            _ => items.push(top.item(Role::Other, "", node)),
        }
    }
}

fn function(top: &Place, node: Node) -> Option<Item> {
    let name = node.name().to_owned();
    let receiver = node.child("receiver").and_then(|receiver| receiver.words().last());
    let is = |start: &str| {
        name.strip_prefix(start).is_some_and(|rest| !rest.starts_with(char::is_lowercase))
    };
    let has_output = || node.descendants().any(|part| part.kind == "output");
    let is_hook = HOOKS[..2].contains(&name.as_str())
        || receiver.is_some() && HOOKS[2..].iter().any(|start| is(start));
    let role = match () {
        () if is_hook => Role::Hook,
        () if is("Test") || is("Fuzz") || is("Example") && has_output() => Role::Test,
        // `go test` runs neither of these.
        () if is("Benchmark") || is("Example") => return None,
        () => Role::Helper,
    };
    let place = receiver.map_or(top.clone(), |receiver| top.inside(receiver));
    Some(Item { is_skipped: skips_itself(&node), ..place.item(role, &name, node) })
}
