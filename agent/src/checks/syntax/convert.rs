//! Converts tree-sitter's concrete tree to one without comments and without a formatter's choices.

use tree_sitter::{Tree, TreeCursor};

use super::{Language, Node, Syntax, directives};

/// What lies deeper becomes one leaf, so that no file can overflow the stack.
const MAX_DEPTH: usize = 150;

/// How much a tree keeps.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    /// What can change the result of a test.
    ForTests,
    /// What any tool could act on.
    Strict,
}

pub(super) fn convert(language: Language, detail: Detail, text: &str, tree: &Tree) -> Syntax {
    let is_strict = detail == Detail::Strict;
    let mut converter = Converter {
        language,
        is_strict,
        has_code_in_comments: is_strict
            && language == Language::Go
            && text.contains("import \"C\""),
        text,
        docs: Vec::new(),
        doc_end: None,
        output_end: None,
    };
    let root = converter.node(&mut tree.walk(), 0).unwrap_or_default();
    Syntax { root, docs: converter.docs }
}

struct Converter<'a> {
    language: Language,
    is_strict: bool,
    /// With cgo, comments hold C.
    has_code_in_comments: bool,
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
            "token_repetition" | "token_repetition_pattern" if self.is_strict => {
                Node::leaf(kind, text)
            }
            "ERROR" if self.is_strict => Node::leaf(kind, text),
            "empty_statement" if self.is_strict && field.is_some() => Node::leaf(kind, ";"),
            "jsx_text" if self.is_strict && !text.contains('\n') => Node::leaf("string", text),
            "line_continuation" | "empty_statement" => return None,
            // In Ruby the quotes decide what is interpolated, and Java counts an array's brackets.
            "string" | "heredoc_body" if self.language == Language::Ruby => {
                Node::leaf("string", text)
            }
            "dimensions" | "template_literal_type" | "regex" => Node::leaf(kind, text),
            "string" if own.is_named() => Node::leaf("string", &unquoted(text)),
            "template_string" => Node::leaf("string", text),
            "jsx_text" if text.trim().is_empty() => return None,
            "jsx_text" => {
                Node::leaf("string", &text.split_whitespace().collect::<Vec<_>>().join(" "))
            }
            _ if kind.ends_with("string_literal") => Node::leaf("string", text),
            _ if self.is_strict && self.has_hidden_tokens(own) => Node::leaf(kind, text),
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

    /// Returns whether a node has text that none of its children has, which its tree would then
    /// lose.
    fn has_hidden_tokens(&self, node: tree_sitter::Node) -> bool {
        let is_blank = |from: usize, to: usize| {
            let gap = self.text.get(from..to).unwrap_or_default();
            gap.chars().all(|letter| letter.is_whitespace() || matches!(letter, ';' | '\\'))
        };
        let mut end = node.start_byte();
        for child in node.children(&mut node.walk()) {
            if !is_blank(end, child.start_byte()) {
                return true;
            }
            end = child.end_byte();
        }
        node.child_count() > 0 && !is_blank(end, node.end_byte())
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
            _ if self.is_strict => (self.has_code_in_comments || directives::is_obeyed(text))
                .then(|| Node::leaf("directive", text.trim())),
            _ => Some(Node::leaf("directive", directives::for_tests(text)?)),
        }
    }

    fn simplified(&mut self, mut node: Node) -> Node {
        if node.kind == "token_tree" {
            return grouped(node);
        }
        // The shape of the tree already says what brackets and commas do. Only Rust gives a
        // semicolon a meaning.
        let is_rust = self.language == Language::Rust;
        let keeps_separators = self.is_strict && has_telling_separators(&node);
        node.children.retain(|child| match child.kind {
            "(" | ")" | "[" | "]" | "{" | "}" => false,
            "," => keeps_separators,
            ";" => is_rust || keeps_separators,
            _ => true,
        });
        if self.is_strict {
            sort_imports(&mut node);
        }
        match self.language {
            Language::Rust => simplify_rust(&mut node),
            Language::Python => self.simplify_python(&mut node),
            Language::Go | Language::Java | Language::Ruby => {}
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
                // An f-string runs what is in its braces.
                let runs = |text: &str| {
                    ["f\"", "fr\"", "rf\""].iter().any(|start| text.starts_with(start))
                };
                let is_doc = |child: &mut Node| child.kind == "string" && !runs(&child.text);
                let strings = node.children.extract_if(.., is_doc);
                self.docs.extend(strings.map(|string| string.text));
            }
            "expression_list" => node.kind = "tuple",
            "pattern_list" => node.kind = "tuple_pattern",
            // Libraries such as dataclasses and pydantic act on type hints.
            _ if self.is_strict => {}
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

/// Returns whether only its commas or semicolons tell its parts apart, as in `[a, , b]`, `a[1,]` and
/// `for (; a; )`.
fn has_telling_separators(node: &Node) -> bool {
    let has_hole = || {
        node.children
            .windows(2)
            .any(|pair| matches!((pair[0].kind, pair[1].kind), ("[" | ",", ",")))
    };
    match node.kind {
        "for_statement" | "for_clause" => true,
        "subscript" => node.children.iter().filter(|child| child.field == "subscript").count() == 1,
        "token_tree_pattern" | "block_parameters" | "left_assignment_list" => true,
        "array" | "array_pattern" => has_hole(),
        _ => false,
    }
}

/// The order of imports means nothing in Rust and in Go, and their formatters change it.
fn sort_imports(node: &mut Node) {
    if matches!(node.kind, "use_list" | "import_spec_list") {
        return node.children.sort_by_cached_key(Node::flat);
    }
    let is_use = |child: &Node| child.kind == "use_declaration";
    let mut has_attribute = false;
    for run in node.children.chunk_by_mut(|first, second| is_use(first) && is_use(second)) {
        let is_attribute = run[0].kind == "attribute_item";
        // An import must stay with the attribute before it.
        run[usize::from(has_attribute)..].sort_by_cached_key(Node::flat);
        has_attribute = is_attribute;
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
