//! A daemon's file of variables. Values are mostly secrets, so each is kept as it was typed.
//!
//! Shells and dotenv libraries expand `$NAME` and backslashes, each in its own way. Nothing is
//! expanded here, and a line whose author may have counted on that is refused. No message shows a
//! value.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

/// Linux starts no program that has a variable of twice this size.
const MAX_VALUE_BYTES: usize = 64 << 10;
const BLANKS: [char; 2] = [' ', '\t'];
const QUOTE_IT: &str = "put the value in single quotes to keep it as typed";

/// Parses the variables in `text`. `is_set` says whether the process has a variable already.
pub fn parse(text: &str, is_set: impl Fn(&str) -> bool) -> Result<BTreeMap<String, String>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut variables = BTreeMap::new();
    let mut lines = text.lines().zip(1..);
    while let Some((line, number)) = lines.next() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let Some((name, written)) = assignment(line) else {
            bail!("a line that is not NAME=value (line {number})");
        };
        let place = || format!("a value that cannot be used for {name} (line {number})");
        let is_known = |name: &str| is_set(name) || variables.contains_key(name);
        let following = lines.by_ref().map(|(line, _)| line);
        let value = value(written, following, is_known).with_context(place)?;
        if variables.insert(name.to_owned(), value.clone()).is_some_and(|first| first != value) {
            bail!("a second value for {name} (line {number}); keep one");
        }
    }
    Ok(variables)
}

/// Splits a line into the name and all that follows the `=`.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (left, written) = line.split_once('=')?;
    let (["export", name] | [name]) = left.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let is_name = !name.starts_with(|first: char| first.is_ascii_digit())
        && name.chars().all(|letter| is_in_name(letter) || letter == '.');
    is_name.then_some((name, written))
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn value<'a>(
    written: &'a str,
    following: impl Iterator<Item = &'a str>,
    is_known: impl Fn(&str) -> bool,
) -> Result<String> {
    let start = written.trim_start();
    let quote = start.chars().next().filter(|first| matches!(first, '\'' | '"'));
    let value = match quote {
        Some(quote) => quoted(&start[1..], quote, following)?,
        None => unquoted(written)?.to_owned(),
    };
    ensure!(value.len() <= MAX_VALUE_BYTES, "it is over the limit of 64 KiB");
    ensure!(!value.contains('\0'), "it has a zero byte");
    if quote != Some('\'') {
        check_plain(&value, is_known)?;
    }
    Ok(value)
}

/// Returns the text up to the closing `quote`, which may be on one of the `following` lines.
fn quoted<'a>(
    first: &'a str,
    quote: char,
    following: impl Iterator<Item = &'a str>,
) -> Result<String> {
    let mut value = String::new();
    for line in [first].into_iter().chain(following) {
        if let Some((last, rest)) = line.split_once(quote) {
            let is_end = rest.trim().is_empty()
                || rest.starts_with(BLANKS) && rest.trim_start().starts_with('#');
            ensure!(
                is_end,
                "text follows its closing quote; put it all in the other kind of quotes"
            );
            return Ok(value + last);
        }
        value.extend([line, "\n"]);
    }
    bail!("its quote is never closed")
}

/// Returns the text before a comment, which starts with a `#` that stands alone.
fn unquoted(written: &str) -> Result<&str> {
    let mut hashes = written.match_indices('#').map(|(index, _)| written.split_at(index));
    let Some((value, comment)) = hashes.find(|(before, _)| before.ends_with(BLANKS)) else {
        return Ok(written.trim());
    };
    ensure!(
        comment.split_whitespace().next() == Some("#"),
        "its `#` may or may not start a comment; put a space after it, or {QUOTE_IT}"
    );
    Ok(value.trim())
}

/// Refuses a value that looks as if its author expected it to be expanded.
fn check_plain(value: &str, is_known: impl Fn(&str) -> bool) -> Result<()> {
    for after in value.split('$').skip(1) {
        let name = after.split(|letter| !is_in_name(letter)).next().unwrap_or_default();
        ensure!(
            !after.starts_with(['{', '(']) && (name.is_empty() || !is_known(name)),
            "agb does not expand `$`; write out what it stands for, or {QUOTE_IT}"
        );
    }
    ensure!(
        ["\\\\", "\\'", "\\\"", "\\$", "\\ ", "\\n"].iter().all(|escape| !value.contains(escape)),
        "a backslash is no escape here; {QUOTE_IT}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String> {
        Ok(parse(text, |name| name == "HOME")?["KEY"].clone())
    }

    #[test]
    fn a_value_is_kept_as_typed() {
        for (text, expected) in [
            ("KEY=dummy$abc123", "dummy$abc123"),
            ("KEY=\"pa$$word$\"", "pa$$word$"),
            ("KEY=a#b", "a#b"),
            ("KEY=#a", "#a"),
            ("KEY=a # The old one.", "a"),
            ("KEY= # None yet.", ""),
            ("KEY='a # b' #old", "a # b"),
            ("KEY=it's \"so\"", "it's \"so\""),
            (r"KEY=C:\keys\a", r"C:\keys\a"),
            (r"KEY='$HOME ${A} \n \'", r"$HOME ${A} \n \"),
            ("  export\tKEY = two words \r\n", "two words"),
            ("# It's mine.\rKEY=a==\rKEY=a==\r", "a=="),
            ("KEY='one \r\n\r\n# two'\r\nOTHER=b", "one \n\n# two"),
        ] {
            assert_eq!(read(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_line_that_could_mean_two_things_is_named_without_its_value() {
        let long = format!("KEY={}", "hunter2".repeat(10_000));
        for line in [
            "KEY hunter2",
            "KEY: hunter2",
            "set KEY=hunter2",
            "KEY=$HOME/hunter2",
            "KEY=hunter2$FIRST",
            "KEY=\"${A}hunter2\"",
            "KEY=$(cat hunter2)",
            r"KEY=hunter2\$a",
            r#"KEY="hunter2\"a""#,
            "KEY=hunter2 #1",
            "KEY='hunter2'a",
            "KEY='hunter2",
            "KEY='hunter2\nOTHER='a'",
            "KEY=hunter2\0",
            "FIRST=hunter2",
            &long,
        ] {
            let message = format!("{:#}", read(&format!("FIRST='a\nb'\n{line}\n")).unwrap_err());
            assert!(message.contains("(line 3)") && !message.contains("hunter2"), "{message}");
        }
    }
}
