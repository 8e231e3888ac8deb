//! Finds the changed code that no gate runs. Passing gates say nothing of such code.
//!
//! Each changed function is made to fail as it is entered, and the gates must notice. A file that
//! changes outside its functions, or that has no grammar, is broken as a whole.

use super::Change;
use super::change::File;
use super::kinds::is_compiled;
use super::outline::Outline;
use super::syntax::{Language, Node, normalised};
use crate::fault::Result;
use crate::gates::{Concurrency, GateRun, GateRunner};

/// This text is a syntax error in every language. It opens PHP's tag, since PHP would just print
/// text outside it.
pub(crate) const BROKEN: &str = "<?php ) broken on purpose by agb (\n";
/// What a trap prints. Its source has this in two parts, so that no compiler or linter quotes it.
const SPRUNG: &str = "agb reached this";
/// The most runs of the gates. More files than this are tried in groups.
const MAX_RUNS: usize = 4;
const FUNCTIONS: [&str; 11] = [
    "arrow_function",
    "func_literal",
    "function_declaration",
    "function_definition",
    "function_expression",
    "function_item",
    "generator_function_declaration",
    "method",
    "method_declaration",
    "method_definition",
    "singleton_method",
];

/// Returns those of `files` that no gate is seen to run. `runs` are the candidate's own.
pub(super) async fn unexercised(
    runner: &mut GateRunner<'_>,
    change: &Change,
    files: &[&File],
    runs: &[GateRun],
) -> Result<Vec<String>> {
    let mut unexercised = Vec::new();
    let mut trapped = Vec::new();
    let mut broken = Vec::new();
    for file in files.iter().filter(|file| file.versions.new.is_some()) {
        let path = file.path.clone();
        match with_traps(&path, &file.texts) {
            Some(text) => trapped.push((path, text)),
            // A compiler would reject the broken file, whether or not any test runs it.
            None if is_compiled(&path) && Language::of(&path).is_none() => unexercised.push(path),
            None => broken.push((path, BROKEN.to_owned())),
        }
    }
    let group_size = (trapped.len() + broken.len()).div_ceil(MAX_RUNS).max(1);
    let groups = trapped.chunks(group_size).map(|group| (group, true));
    for (group, has_traps) in groups.chain(broken.chunks(group_size).map(|group| (group, false))) {
        let paths = group.iter().map(|(path, _)| path.clone());
        runner.assignment.log_note("breaking the changed code, to see whether a gate notices");
        let commit = runner.mirror().with_texts(&change.commit, group.to_vec()).await?;
        let trial = runner.run_gates(&commit, Concurrency::Any, |_, _| true).await?;
        if !has_noticed(&trial, runs, has_traps) {
            unexercised.extend(paths);
        }
    }
    unexercised.sort();
    Ok(unexercised)
}

fn has_noticed(trial: &[GateRun], runs: &[GateRun], has_traps: bool) -> bool {
    let failed = |run: &GateRun| run.tests.as_ref().map_or(0, |tests| tests.counts.failed);
    let counts_tests = runs.iter().any(|run| run.tests.is_some());
    trial.iter().zip(runs).any(|(broken, own)| {
        let Some(failure) = &broken.failure else { return false };
        if has_traps {
            let has_built = !broken.failed_tests().any(|name| name.ends_with(" failed]"));
            failure.evidence.contains(SPRUNG) || has_built && failed(broken) > failed(own)
        } else {
            // Beside a gate that counts tests, one that does not is a linter.
            !broken.fails_only_like(own) && (own.tests.is_some() || !counts_tests)
        }
    })
}

/// Returns the new text with a trap in each changed function, if any function has changed.
fn with_traps(path: &str, texts: &[String; 2]) -> Option<String> {
    let language = Language::of(path)?;
    let old = Outline::of_code(path, &texts[0])?;
    let new = Outline::of_code(path, &texts[1])?;
    let known: Vec<_> = old.code.iter().flat_map(functions_in).collect();
    let is_changed = |function: &&Node| !known.contains(function);
    // A function that only holds a changed one may well run without that.
    let is_innermost = |function: &&Node| {
        !function.children.iter().flat_map(functions_in).any(|inner| is_changed(&inner))
    };
    let changed = new.code.iter().flat_map(functions_in).filter(is_changed).filter(is_innermost);
    let mut starts: Vec<_> =
        changed.filter_map(|function| Some(function.child("body")?.start)).collect();
    starts.sort_unstable();
    let mut text = normalised(&texts[1]);
    for &start in starts.iter().rev() {
        let (offset, trap) = trap(language, &text[..start]);
        text.insert_str(start + offset, &trap);
    }
    (!starts.is_empty()).then_some(text)
}

fn functions_in(node: &Node) -> impl Iterator<Item = &Node> {
    let has_block = |node: &Node| {
        node.child("body").is_some_and(|body| body.is_block() || body.kind == "body_statement")
    };
    node.descendants().filter(move |node| FUNCTIONS.contains(&node.kind) && has_block(node))
}

/// Returns a statement that fails, and how far into the body it goes. `before` is the text up to the
/// body. A condition keeps the code after it from being unreachable, which could stop the build.
fn trap(language: Language, before: &str) -> (usize, String) {
    let message = r#""agb" + " reached this""#;
    match language {
        Language::Python => {
            let indent = before.rsplit('\n').next().filter(|start| start.trim().is_empty());
            let end = indent.map_or("; ".to_owned(), |indent| format!("\n{indent}"));
            (0, format!("raise RuntimeError({message}){end}"))
        }
        Language::Rust => {
            (1, r#" if true { panic!(concat!("agb", " reached this")) };"#.to_owned())
        }
        Language::Java => (1, format!(" if (true) throw new Error({message});")),
        Language::Ruby => (0, format!("raise({message}); ")),
        Language::Go => (1, format!(" if true {{ panic({message}) }};")),
        Language::JavaScript | Language::TypeScript | Language::Tsx => {
            (1, format!(" if (Date.name) throw new Error({message});"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_changed_function_gets_a_trap_and_the_file_still_parses() {
        for (path, file) in [
            (
                "a.py",
                "class A:\r\n\tdef a(s):\r\n\t\t'''A.'''\r\n\t\treturn 1\r\ndef b(): return 2",
            ),
            ("a.py", "def a(): return 1\ndef b():\n  return 2"),
            ("a.rs", "impl A { fn a() -> u8 { 1 } }\nfn b() -> u8 { 2 }\n#[test] fn c() { 1; }"),
            ("A.java", "class A { int a() { return 1; }\n int b() { return 2; } }"),
            ("a.rb", "def a()\n  1\nend\ndef b()\n  2\nend"),
            ("a.go", "package a\nfunc a() int { return 1 }\nfunc b() int { return 2 }"),
            (
                "a.ts",
                "function outer() { return function a() { return 1 } }\nconst b = () => { 2 }",
            ),
        ] {
            let text = with_traps(path, &[file.to_owned(), file.replace('1', "3")]).unwrap();
            let (before, after) = text.split_once("reached").unwrap();
            assert!(before.contains(" a(") && !before.contains('3') && !after.contains("reached"));
            let root = Language::of(path).unwrap().parse(&text).unwrap().root;
            assert!(root.descendants().all(|node| node.kind != "ERROR"), "{text}");
        }
        assert_eq!(with_traps("a.py", &["A = 1", "A = 2"].map(str::to_owned)), None);
    }
}
