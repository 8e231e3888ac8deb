//! Finds the changed code that no gate runs. Passing gates say nothing of such code.
//!
//! Each changed function gets a trap, which fails as the function is entered and says which it is. The
//! traps that spring are taken out and the gates run again, since one trap can hide the next. A file
//! that changes only outside its functions, or that has no grammar, is broken as a whole.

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
/// What a trap prints before its number. Its source has this in two parts, so that no compiler or
/// linter quotes it.
const SPRUNG: [&str; 2] = ["agb", " reached trap "];
/// The most runs of the gates with traps, and with broken files. What is left counts as unexercised.
const MAX_RUNS: usize = 5;
const MAX_LISTED: usize = 50;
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

/// A changed function.
struct Trap<'a> {
    file: &'a File,
    name: String,
    /// The offset of its body in the normalised text.
    start: usize,
    number: usize,
}

/// Names what no gate is seen to run in `files`: a file, or a function with its file. `runs` are the
/// candidate's own.
pub(super) async fn unexercised(
    runner: &mut GateRunner<'_>,
    change: &Change,
    files: &[&File],
    runs: &[GateRun],
) -> Result<Vec<String>> {
    let mut unexercised = Vec::new();
    let mut traps = Vec::new();
    let mut runs_left = MAX_RUNS;
    for file in files.iter().filter(|file| file.versions.new.is_some()) {
        let path = &file.path;
        let functions = changed_functions(path, &file.texts).unwrap_or_default();
        if !functions.is_empty() {
            for (name, start) in functions {
                traps.push(Trap { file, name, start, number: traps.len() });
            }
            continue;
        }
        // A compiler would reject the broken file, whether or not any test runs it.
        let can_tell = runs_left > 0 && (!is_compiled(path) || Language::of(path).is_some());
        if can_tell {
            runs_left -= 1;
            let trial = try_with(runner, change, vec![(path.clone(), BROKEN.to_owned())]).await?;
            if notices_broken_file(&trial, runs) {
                continue;
            }
        }
        unexercised.push(path.clone());
    }
    let unsprung = unsprung(runner, change, traps, runs).await?;
    unexercised.extend(unsprung.iter().map(|trap| format!("{} ({})", trap.file.path, trap.name)));
    unexercised.sort();
    unexercised.dedup();
    unexercised.truncate(MAX_LISTED);
    Ok(unexercised)
}

/// Returns the traps that no run of the gates has sprung.
async fn unsprung<'a>(
    runner: &mut GateRunner<'_>,
    change: &Change,
    mut traps: Vec<Trap<'a>>,
    runs: &[GateRun],
) -> Result<Vec<Trap<'a>>> {
    let mut missed = Vec::new();
    let mut is_one_by_one = false;
    for _ in 0..MAX_RUNS {
        let count = if is_one_by_one { traps.len().min(1) } else { traps.len() };
        if count == 0 {
            break;
        }
        let by_file = traps[..count].chunk_by(|first, second| first.file.path == second.file.path);
        let texts = by_file.map(|own| {
            let File { path, texts, .. } = own[0].file;
            (
                path.clone(),
                with_traps(path, &texts[1], own.iter().map(|trap| (trap.start, trap.number))),
            )
        });
        let trial = try_with(runner, change, texts.collect()).await?;
        let before = traps.len();
        traps.retain(|trap| {
            let message = format!("{}{}.", SPRUNG.concat(), trap.number);
            !trial
                .iter()
                .flat_map(|run| &run.failure)
                .any(|failure| failure.evidence.contains(&message))
        });
        match fails_more_tests(&trial, runs) {
            _ if traps.len() < before => {}
            true if count == 1 => _ = traps.remove(0),
            // The runner does not show which of them has sprung.
            true => is_one_by_one = true,
            false => missed.extend(traps.drain(..count)),
        }
    }
    missed.extend(traps);
    Ok(missed)
}

/// Runs all the gates on the candidate, with these texts for its files.
async fn try_with(
    runner: &mut GateRunner<'_>,
    change: &Change,
    texts: Vec<(String, String)>,
) -> Result<Vec<GateRun>> {
    runner.assignment.log_note("breaking the changed code, to see whether a gate notices");
    let commit = runner.mirror().with_texts(&change.commit, texts).await?;
    runner.run_gates(&commit, Concurrency::Any, |_, _| true).await
}

fn fails_more_tests(trial: &[GateRun], runs: &[GateRun]) -> bool {
    let failed = |run: &GateRun| run.tests.as_ref().map_or(0, |tests| tests.counts.failed);
    trial.iter().zip(runs).any(|(trapped, own)| {
        let has_built = !trapped.failed_tests().any(|name| name.ends_with(" failed]"));
        has_built && failed(trapped) > failed(own)
    })
}

fn notices_broken_file(trial: &[GateRun], runs: &[GateRun]) -> bool {
    let counts_tests = runs.iter().any(|run| run.tests.is_some());
    trial.iter().zip(runs).any(|(broken, own)| {
        // Beside a gate that counts tests, one that does not is a linter.
        broken.failure.is_some()
            && !broken.fails_only_like(own)
            && (own.tests.is_some() || !counts_tests)
    })
}

/// Returns the name of each changed function and the offset of its body, in the order of the text.
fn changed_functions(path: &str, texts: &[String; 2]) -> Option<Vec<(String, usize)>> {
    let old = Outline::of_code(path, &texts[0])?;
    let new = Outline::of_code(path, &texts[1])?;
    let known: Vec<_> = old.code.iter().flat_map(functions_in).collect();
    let is_changed = |function: &&Node| !known.contains(function);
    // A function that only holds a changed one may well run without that.
    let is_innermost = |function: &&Node| {
        !function.children.iter().flat_map(functions_in).any(|inner| is_changed(&inner))
    };
    let text = normalised(&texts[1]);
    let changed = new.code.iter().flat_map(functions_in).filter(is_changed).filter(is_innermost);
    let described = changed.map(|function| {
        let start = function.child("body")?.start;
        let name = match function.name() {
            "" => format!("line {}", text[..start].matches('\n').count() + 1),
            name => name.to_owned(),
        };
        Some((name, start))
    });
    described.collect()
}

/// Puts a trap with its number at each of the offsets, which must rise.
fn with_traps(
    path: &str,
    text: &str,
    traps: impl DoubleEndedIterator<Item = (usize, usize)>,
) -> String {
    let mut text = normalised(text);
    let Some(language) = Language::of(path) else { return text };
    for (start, number) in traps.rev() {
        let (offset, trap) = trap(language, &text[..start], number);
        text.insert_str(start + offset, &trap);
    }
    text
}

fn functions_in(node: &Node) -> impl Iterator<Item = &Node> {
    let has_block = |node: &Node| {
        node.child("body").is_some_and(|body| body.is_block() || body.kind == "body_statement")
    };
    node.descendants().filter(move |node| FUNCTIONS.contains(&node.kind) && has_block(node))
}

/// Returns a statement that fails, and how far into the body it goes. `before` is the text up to the
/// body. A condition keeps the code after it from being unreachable, which could stop the build.
fn trap(language: Language, before: &str, number: usize) -> (usize, String) {
    let parts = [format!(r#""{}""#, SPRUNG[0]), format!(r#""{}{number}.""#, SPRUNG[1])];
    let message = parts.join(" + ");
    match language {
        Language::Python => {
            let indent = before.rsplit('\n').next().filter(|start| start.trim().is_empty());
            let end = indent.map_or("; ".to_owned(), |indent| format!("\n{indent}"));
            (0, format!("raise RuntimeError({message}){end}"))
        }
        Language::Rust => (1, format!(" if true {{ panic!(concat!({})) }};", parts.join(", "))),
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
            let new = file.replace('1', "3");
            let changed = changed_functions(path, &[file.to_owned(), new.clone()]).unwrap();
            assert_eq!(Vec::from_iter(changed.iter().map(|(name, _)| &**name)), ["a"]);
            let text = with_traps(path, &new, changed.iter().map(|(_, start)| (*start, 0)));
            let (before, after) = text.split_once("reached").unwrap();
            assert!(before.contains(" a(") && !before.contains('3') && !after.contains("reached"));
            let root = Language::of(path).unwrap().parse(&text).unwrap().root;
            assert!(root.descendants().all(|node| node.kind != "ERROR"), "{text}");
        }
        assert_eq!(
            changed_functions("a.py", &["A = 1", "A = 2"].map(str::to_owned)),
            Some(Vec::new())
        );
    }
}
