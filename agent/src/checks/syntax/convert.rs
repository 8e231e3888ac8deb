//! Converts tree-sitter's concrete tree to one without comments and without a formatter's choices.

use tree_sitter::{Tree, TreeCursor};

use super::{Language, Node, Syntax};

/// What lies deeper becomes one leaf, so that no file can overflow the stack.
const MAX_DEPTH: usize = 150;
/// Comments that a compiler or a test runner obeys.
const DIRECTIVES: [&str; 8] = [
    "//go:",
    "// +build",
    "@jest-environment",
    "@vitest-environment",
    "@ts-expect-error",
    "@ts-ignore",
    "@ts-nocheck",
    "//export ",
];

pub(super) fn convert(language: Language, text: &str, tree: &Tree) -> Syntax {
    let mut converter =
        Converter { language, text, docs: Vec::new(), doc_end: None, output_end: None };
    let root = converter.node(&mut tree.walk(), 0).unwrap_or_default();
    Syntax { root, docs: converter.docs }
}

struct Converter<'a> {
    language: Language,
    text: &'a str,
    docs: Vec<String>,
    /// Where the latest documentation comment ends.
    doc_end: Option<usize>,
    /// Where the latest line of a Go example's expected output ends.
    output_end: Option<usize>,
}

impl Converter<'_> {
    fn node(&mut self, cursor: &mut TreeCursor, depth: usize) -> Option<Node> {
        let own = cursor.node();
        let grammar = self.language.grammar();
        let kind = grammar.node_kind_for_id(own.kind_id()).unwrap_or("ERROR");
        let field = cursor.field_id().and_then(|id| grammar.field_name_for_id(id.get()));
        let text = self.text.get(own.byte_range()).unwrap_or_default();
        let node = match kind {
            "comment" | "line_comment" | "block_comment" => self.comment(text, own.start_byte())?,
            "line_continuation" | "empty_statement" => return None,
            "string" if own.is_named() => Node::leaf("string", &unquoted(text)),
            "template_string" => Node::leaf("string", text),
            "jsx_text" if text.trim().is_empty() => return None,
            "jsx_text" => {
                Node::leaf("string", &text.split_whitespace().collect::<Vec<_>>().join(" "))
            }
            _ if kind.ends_with("string_literal") => Node::leaf("string", text),
            _ if depth < MAX_DEPTH && cursor.goto_first_child() => {
                let children = self.children(cursor, depth);
                cursor.goto_parent();
                self.simplified(Node::branch(kind, children))
            }
            _ if text.trim().is_empty() => return None,
            _ => Node::leaf(kind, text),
        };
        Some(Node { field: field.unwrap_or_default(), start: own.start_byte(), ..node })
    }

    fn children(&mut self, cursor: &mut TreeCursor, depth: usize) -> Vec<Node> {
        let mut children = Vec::new();
        loop {
            match self.node(cursor, depth + 1) {
                Some(list) if list.kind == "statement_list" => children.extend(list.children),
                child => children.extend(child),
            }
            if !cursor.goto_next_sibling() {
                return children;
            }
        }
    }

    /// Notes a comment that is documentation, and returns one that is obeyed.
    fn comment(&mut self, text: &str, start: usize) -> Option<Node> {
        let follows = |end: Option<usize>| {
            end.and_then(|end| self.text.get(end..start)).is_some_and(|gap| gap.trim().is_empty())
        };
        let goes_on_doc = follows(self.doc_end);
        let goes_on_output = follows(self.output_end);
        let end = Some(start + text.len());
        let words = text.trim_start_matches(['/', '*', ' ']);
        let is_output = |start: &str| words.to_lowercase().starts_with(start);
        match self.language {
            Language::Rust => {
                let doc = rust_doc(text)?;
                match self.docs.last_mut().filter(|_| goes_on_doc) {
                    Some(earlier) => *earlier += &doc,
                    None => self.docs.push(doc),
                }
                self.doc_end = end;
                None
            }
            Language::Go
                if goes_on_output || is_output("output:") || is_output("unordered output:") =>
            {
                self.output_end = end;
                Some(Node::leaf("output", words.trim()))
            }
            _ => {
                let directive = DIRECTIVES.iter().find(|directive| text.contains(*directive))?;
                // What follows TypeScript's directives is only a reason.
                let text = if directive.starts_with("@ts-") { directive } else { text.trim() };
                Some(Node::leaf("directive", text))
            }
        }
    }

    fn simplified(&mut self, mut node: Node) -> Node {
        if node.kind == "token_tree" {
            return grouped(node);
        }
        // The shape of the tree already says what brackets and commas do. Only Rust gives a
        // semicolon a meaning.
        let is_rust = self.language == Language::Rust;
        node.children.retain(|child| match child.kind {
            "(" | ")" | "[" | "]" | "{" | "}" | "," => false,
            ";" => is_rust,
            _ => true,
        });
        match self.language {
            Language::Rust => simplify_rust(&mut node),
            Language::Python => self.simplify_python(&mut node),
            Language::Go => {}
            Language::JavaScript | Language::TypeScript | Language::Tsx => {
                simplify_script(&mut node)
            }
        }
        let is_wrapper = matches!(
            node.kind,
            "parenthesized_expression"
                | "expression_statement"
                | "required_parameter"
                | "typed_parameter"
        );
        if is_wrapper && node.children.len() == 1 { node.children.remove(0) } else { node }
    }

    fn simplify_python(&mut self, node: &mut Node) {
        match node.kind {
            "module" | "block" => {
                let strings = node.children.extract_if(.., |child| child.kind == "string");
                self.docs.extend(strings.map(|string| string.text));
            }
            "expression_list" => node.kind = "tuple",
            "pattern_list" => node.kind = "tuple_pattern",
            "function_definition" => {
                node.children.retain(|child| child.field != "return_type" && child.kind != "->");
            }
            "typed_parameter" | "typed_default_parameter" | "assignment" => {
                node.children.retain(|child| child.field != "type" && child.kind != ":");
                if node.kind == "typed_default_parameter" {
                    node.kind = "default_parameter";
                }
            }
            _ => {}
        }
    }
}

fn simplify_rust(node: &mut Node) {
    match (node.kind, &mut node.children[..]) {
        ("expression_statement", [first, _]) if first.kind == "macro_invocation" => {
            node.children.pop();
        }
        ("closure_expression" | "match_arm", [.., body])
            if body.kind == "block" && body.children.len() == 1 =>
        {
            *body = Node { field: body.field, ..body.children.remove(0) };
        }
        _ => {}
    }
}

fn simplify_script(node: &mut Node) {
    for child in &mut node.children {
        match (child.field, child.kind) {
            ("key", "string") => child.kind = "property_identifier",
            ("parameter", "identifier") if node.kind == "arrow_function" => {
                *child = Node::branch("formal_parameters", vec![child.clone()]);
            }
            _ => {}
        }
    }
}

/// A macro's arguments are only tokens. This groups them by their commas, as a list's are.
fn grouped(mut tree: Node) -> Node {
    tree.children.pop();
    let mut tokens = tree.children.into_iter();
    let kind = match tokens.next().map(|bracket| bracket.kind) {
        Some("[") => "token_list",
        Some("{") => "token_block",
        _ => "token_tree",
    };
    let mut parts = vec![Node::branch("tokens", Vec::new())];
    for token in tokens {
        match parts.last_mut().filter(|_| token.kind != ",") {
            Some(part) => part.children.push(token),
            None => parts.push(Node::branch("tokens", Vec::new())),
        }
    }
    // The comma of `(1,)` makes a tuple, unless it ends an argument that has a line of its own.
    let is_tuple = kind == "token_tree" && parts.len() == 2 && parts[0].children.len() == 1;
    parts.pop_if(|last| last.children.is_empty() && !is_tuple);
    Node::branch(kind, parts)
}

/// Returns the lines of a documentation comment, without its marks.
fn rust_doc(comment: &str) -> Option<String> {
    let text = match comment.split_at_checked(3)? {
        ("///", text) if !text.starts_with('/') => text,
        ("//!", text) => text,
        ("/**" | "/*!", text) => text.strip_suffix("*/")?,
        _ => return None,
    };
    let is_block = comment.starts_with("/*");
    let lines = text.split_inclusive('\n').map(|line| {
        let line = line.trim_start().strip_prefix('*').filter(|_| is_block).unwrap_or(line);
        line.strip_prefix(' ').unwrap_or(line)
    });
    Some(lines.collect())
}

/// Returns the content of a Python or JavaScript string, whichever quotes it has. A prefix such as
/// `b` stays.
fn unquoted(string: &str) -> String {
    let (prefix, quoted) = string.split_at(string.find(['"', '\'']).unwrap_or(0));
    let quotes = ["\"\"\"", "'''", "\"", "'"].iter();
    let mut contents = quotes.filter_map(|quote| quoted.strip_prefix(quote)?.strip_suffix(quote));
    let content = contents.next().unwrap_or(quoted);
    match prefix.to_lowercase().replace('u', "") {
        prefix if prefix.contains('r') => format!("{prefix}\"{content}"),
        prefix => {
            let content = content.replace("\\'", "'").replace("\\\"", "\"");
            if prefix.is_empty() { content } else { format!("{prefix}\"{content}") }
        }
    }
}
