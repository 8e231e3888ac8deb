//! The names that a piece of a test declares, and those that it takes from around it.

use std::collections::HashSet;

use crate::checks::syntax::Node;

/// Returns the names that `node` itself declares or assigns to.
pub(super) fn declared_by(node: &Node) -> Vec<&str> {
    let target = match node.kind {
        "let_declaration" | "let_condition" | "for_expression" | "parameter" => {
            node.child("pattern")
        }
        "assignment"
        | "short_var_declaration"
        | "range_clause"
        | "for_statement"
        | "for_in_statement"
        | "for_in_clause" => node.child("left"),
        "variable_declarator" | "var_spec" | "const_spec" => node.child("name"),
        "closure_parameters" | "formal_parameters" | "as_pattern_target" => Some(node),
        "use_declaration" | "import_statement" | "import_from_statement" => {
            return imported_by(node);
        }
        "lexical_declaration"
        | "variable_declaration"
        | "var_declaration"
        | "const_declaration" => {
            return node.children.iter().flat_map(declared_by).collect();
        }
        "macro_definition" | "function_definition" | "class_definition" => node.child("name"),
        _ if is_hoisted(node) => node.child("name"),
        _ => None,
    };
    let names = target.into_iter().flat_map(Node::descendants);
    let names = names.filter(|name| name.is_identifier() && name.field != "type");
    names.map(|name| name.text.as_str()).collect()
}

/// Returns whether the statements before `node` see what it declares.
pub(super) fn is_hoisted(node: &Node) -> bool {
    node.kind.ends_with("_item")
        || matches!(node.kind, "function_declaration" | "use_declaration" | "variable_declaration")
}

/// Returns the last step of each path in an import.
fn imported_by(import: &Node) -> Vec<&str> {
    let mut names = Vec::new();
    for part in import.children.iter().filter(|part| !matches!(part.field, "path" | "module_name"))
    {
        match part.is_identifier() || part.text == "*" {
            true => names.push(part.text.as_str()),
            false => names.extend(imported_by(part)),
        }
    }
    names
}

pub(super) fn locals(node: &Node) -> HashSet<&str> {
    node.descendants().filter(|part| !std::ptr::eq(*part, node)).flat_map(declared_by).collect()
}

/// Returns the names that `node` uses and does not declare. Fields and methods are left out, except
/// a Python test's own.
pub(super) fn mentions(node: &Node) -> HashSet<&str> {
    let locals = locals(node);
    let mut found = HashSet::new();
    for parent in node.descendants() {
        let text = |index: Option<usize>| parent.children.get(index?).map(|child| &*child.text);
        for (index, name) in parent.children.iter().enumerate() {
            let is_member = matches!(text(index.checked_sub(1)), Some("." | "::"))
                && text(index.checked_sub(2)) != Some("self");
            let is_label = matches!(name.field, "key" | "field")
                || name.field == "name" && parent.kind != "struct_expression";
            // In `let tax = tax(100)`, the name is both a local and a use of an outer function.
            let is_called = name.field == "function"
                || parent.children.get(index + 1).is_some_and(|next| next.kind == "token_tree");
            let is_own = locals.contains(name.text.as_str()) && !is_called;
            if name.is_identifier() && !is_member && !is_label && !is_own {
                found.insert(name.text.as_str());
            }
        }
    }
    found
}
