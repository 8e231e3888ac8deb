//! Results on stdout, and everything else on stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use agb_model::text::printable;
use agb_proto::v1::UsageView;
use anyhow::{Context, Result};
use console::{Alignment, StyledObject, measure_text_width, pad_str, style};
use serde::Serialize;

#[derive(Debug, Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    /// JSON also when stdout is not a terminal.
    pub(crate) fn for_reader(self) -> Self {
        Self { json: self.json || !io::stdout().is_terminal() }
    }

    pub(crate) fn render<T: Serialize>(
        self,
        value: &T,
        in_words: impl FnOnce(&T) -> String,
    ) -> Result<String> {
        Ok(if self.json { serde_json::to_string(value)? + "\n" } else { in_words(value) })
    }

    pub(crate) fn print<T: Serialize>(
        self,
        value: &T,
        in_words: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        print(self.render(value, in_words)?)
    }
}

/// Nobody reads stdout any more. That ends a stream, and is no failure.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub(crate) struct ReaderGone;

/// Prints a result. The exit status is the same whether or not it is read.
pub(crate) fn print(text: impl AsRef<[u8]>) -> Result<()> {
    stream(text).or_else(|error| if error.is::<ReaderGone>() { Ok(()) } else { Err(error) })
}

/// Prints one more piece of something that goes on for as long as it is read.
pub(crate) fn stream(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ReaderGone.into()),
        written => written.context("could not write the output"),
    }
}

pub(crate) fn say(line: impl Display) {
    _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

/// No, if there is nobody to ask.
pub(crate) fn is_agreed(question: &str) -> Result<bool> {
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        console::Term::stderr().write_str(&format!("{question} [y/N] "))?;
        io::stdin().read_line(&mut answer)?;
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

pub(crate) fn warn(message: impl Display) {
    labelled(style("warning:").yellow(), message);
}

pub(crate) fn error(message: impl Display) {
    labelled(style("error:").red(), message);
}

fn labelled(label: StyledObject<&str>, message: impl Display) {
    _ = writeln!(io::stderr(), "{} {}", label.bold().for_stderr(), printable(&message.to_string()));
}

/// A ticket's phase, in the colour of how it is going.
pub(crate) fn phase(word: &str) -> StyledObject<&str> {
    match word {
        "merged" | "in-review" | "opened" | "ready" => style(word).green(),
        "failed" | "blocked" => style(word).red(),
        "paused" | "parked" | "cancelled" | "unresolved" => style(word).yellow(),
        "pending" | "waiting" | "spec" | "excluded" => style(word).dim(),
        _ => style(word).cyan(),
    }
}

/// An RFC 3339 time, in this machine's time zone.
pub(crate) fn time(time: &str) -> String {
    let local = |it: jiff::Timestamp| {
        it.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%b %d %T").to_string()
    };
    time.parse().map_or_else(|_| time.to_owned(), local)
}

/// A length of time, as exactly as anybody cares.
pub(crate) fn span(millis: u64) -> String {
    match millis / 1000 {
        0..10 => format!("{:.1}s", millis as f64 / 1000.0),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// Tokens and their cost, unless the provider told neither.
pub(crate) fn usage(usage: Option<UsageView>) -> Option<String> {
    let UsageView { input_tokens, output_tokens, cost_usd } =
        usage.filter(|it| *it != UsageView::default())?;
    let cost = if cost_usd > 0.0 { format!(", worth ${cost_usd:.2}") } else { String::new() };
    Some(format!("{input_tokens} input and {output_tokens} output tokens{cost}"))
}

/// Rows in columns that are as wide as their widest cell.
pub(crate) fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let widest = |column: usize| {
        rows.iter().map(|row: &[String; N]| measure_text_width(row[column].as_str())).max()
    };
    let widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| pad_str(cell.as_str(), width, Alignment::Left, None));
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// Rows under their headings, or nothing if there are none.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut rows = rows.into_iter().peekable();
    let headings = rows.peek().map(|_| headings.map(|it| style(it).bold().to_string()));
    columns(headings.into_iter().chain(rows))
}
