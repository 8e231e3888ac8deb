//! Finds what a Python or Go test file does that could outlast its own tests, such as replacing a
//! function of the code under test. Only a run of all the tests shows whether others then rely on it.

use std::collections::HashSet;

use crate::checks::change::File;
use crate::checks::outline::{Item, Outline, Role};
use crate::checks::syntax::{Language, Node};

/// The functions that change a module or a process, when they are called by these names.
const MUTATORS: [&str; 10] = [
    "delattr",
    "eval",
    "exec",
    "importlib.reload",
    "os.Chdir",
    "os.Setenv",
    "os.chdir",
    "os.putenv",
    "reload",
    "setattr",
];
/// The tables of a Python process, which any method may change.
const TABLES: [&str; 4] = [".__dict__.", "os.environ.update", "sys.modules.", "sys.path."];

/// Returns whether a file's new version has a side effect that its old one lacks.
pub(super) fn gains_any(file: &File) -> bool {
    gains(&file.path, &file.texts, &file.outlines)
}

fn gains(path: &str, texts: &[String; 2], [old, new]: &[Outline; 2]) -> bool {
    // What is inside a class affects only that class's tests.
    let runs_unasked =
        |item: &&Item| item.scope.is_empty() && matches!(item.role, Role::Hook | Role::Other);
    if new.items.iter().filter(runs_unasked).any(|item| !old.items.contains(item)) {
        return true;
    }
    let trees = texts.each_ref().map(|text| Language::of(path)?.parse(text));
    let [Some(old), Some(new)] = &trees else { return true };
    let mut known = side_effects(&old.root);
    side_effects(&new.root).into_iter().any(|effect| {
        let place = known.iter().position(|known| *known == effect);
        place.map(|place| known.swap_remove(place)).is_none()
    })
}

fn side_effects(root: &Node) -> Vec<&Node> {
    let own = own_names(root);
    let is_foreign = |target: &Node| first_name(target).is_some_and(|name| !own.contains(name));
    let is_effect = |node: &&Node| match node.kind {
        // In Python, to assign to a plain name is to bind it.
        "assignment" | "augmented_assignment" => {
            targets(node).any(|target| !target.is_identifier() && is_foreign(target))
        }
        "assignment_statement" => targets(node).any(is_foreign),
        "dec_statement" | "delete_statement" | "inc_statement" => is_foreign(node),
        "global_statement" => true,
        "call" | "call_expression" => node.child("function").is_some_and(|callee| {
            let name = callee.flat();
            MUTATORS.contains(&name.as_str())
                || TABLES.iter().any(|table| name.contains(table))
                || name.ends_with(".start") && callee.has_word(&["patch"])
        }),
        _ => false,
    };
    root.descendants().filter(is_effect).collect()
}

/// Returns the names that a file binds itself, except those that are only other names for what it
/// has from elsewhere.
fn own_names(root: &Node) -> HashSet<&str> {
    let mut own = HashSet::from(["_"]);
    for node in root.descendants() {
        let (targets, value) = match node.kind {
            "assignment" | "short_var_declaration" => (node.child("left"), node.child("right")),
            "for_in_clause" | "for_statement" | "range_clause" => (node.child("left"), None),
            "class_definition" | "function_definition" => (node.child("name"), None),
            "as_pattern_target" | "lambda_parameters" | "parameters" => (Some(node), None),
            "parameter_declaration" | "var_spec" => {
                let names = node.children.iter().filter(|child| child.field == "name");
                own.extend(names.map(|name| name.text.as_str()));
                continue;
            }
            _ => continue,
        };
        let is_alias = |value: &Node| {
            value.has_word(&["__import__", "import_module"])
                || matches!(
                    value.kind,
                    "attribute" | "identifier" | "selector_expression" | "subscript"
                ) && first_name(value).is_some_and(|name| !own.contains(name))
        };
        if !value.is_some_and(|value| parts(value).any(is_alias)) {
            let names = targets.into_iter().flat_map(parts);
            let names =
                names.filter(|name| name.is_identifier() || name.kind.ends_with("_parameter"));
            own.extend(names.filter_map(first_name));
        }
    }
    own
}

fn targets(assignment: &Node) -> impl Iterator<Item = &Node> {
    assignment.child("left").into_iter().flat_map(parts)
}

/// Returns the members of a list of targets or values, or else the node itself.
fn parts(node: &Node) -> impl Iterator<Item = &Node> {
    let is_list =
        ["_list", "_pattern", "_target", "parameters"].iter().any(|end| node.kind.ends_with(end));
    if is_list { &node.children[..] } else { std::slice::from_ref(node) }.iter()
}

fn first_name(node: &Node) -> Option<&str> {
    node.descendants().find(|part| part.is_identifier()).map(|name| name.text.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_effect(path: &str, old: &str, added: &str) -> bool {
        let texts = [old.to_owned(), format!("{old}\n{added}\n")];
        gains(path, &texts, &texts.each_ref().map(|text| Outline::read(path, text, true)))
    }

    #[test]
    fn a_python_test_has_an_effect_if_it_changes_what_is_not_its_own() {
        let old = "import os, shop\nshop.DEBUG = True\n";
        for (added, expected) in [
            (
                "def test_a(cart):\n  tax = shop.Tax()\n  tax.rate, cart.n = 8, 1\n  assert tax",
                false,
            ),
            ("def test_a(monkeypatch):\n  monkeypatch.setattr(shop, 'RATE', 8)", false),
            (
                "def test_a():\n  want = shop.RATE\n  with shop.cart() as cart:\n    cart.n += 1",
                false,
            ),
            ("class TestA(Base):\n  def setUp(self):\n    self.rate = 8", false),
            ("shop.DEBUG = True", true),
            ("shop.install()", true),
            ("if __name__ != 'x':\n  shop.tax = abs", true),
            ("def test_a():\n  shop.tax = abs", true),
            ("def test_a():\n  same = shop\n  same.tax = abs", true),
            ("def test_a():\n  setattr(shop, 'tax', abs)", true),
            ("def test_a():\n  os.environ['RATE'] = '8'", true),
            ("def test_a():\n  shop.__dict__.update(tax=abs)", true),
            ("def test_a():\n  mock.patch('shop.tax').start()", true),
        ] {
            assert_eq!(has_effect("test_a.py", old, added), expected, "{added}");
        }
    }

    #[test]
    fn a_go_test_has_an_effect_if_it_sets_a_variable_of_its_package() {
        for (body, expected) in [
            ("var n int; n = 1; n++; cart := New(); cart.n, _ = 2, 3", false),
            (
                "want := Rate; t.Setenv(\"A\", \"b\"); for _, row := range rows { row.n = want }",
                false,
            ),
            ("Rate = 8", true),
            ("n := 1; n, rates[0] = 2, 8", true),
            ("same := Default; same.rate = 8", true),
            ("os.Setenv(\"A\", \"b\")", true),
        ] {
            let added = format!("func TestA(t *testing.T) {{ {body} }}");
            assert_eq!(has_effect("a_test.go", "package shop\n", &added), expected, "{body}");
        }
        assert!(has_effect("a_test.go", "package shop\n", "func init() { mend() }"));
    }
}
