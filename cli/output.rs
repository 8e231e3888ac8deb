//! Printing. Results go to stdout, and everything else goes to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use agb_model::text::{pattern, printable};
use agb_proto::v1::UsageView;
use agb_proto::word::{Phase, Word};
use anyhow::{Context, Result};
use console::{Alignment, StyledObject, measure_text_width, pad_str, style};
use regex::{Captures, Regex};
use serde::Serialize;

#[derive(Debug, Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    /// Chooses JSON also when stdout is not a terminal.
    pub(crate) fn or_json_if_piped(self) -> Self {
        Self { json: self.json || !io::stdout().is_terminal() }
    }

    pub(crate) fn render<T: Serialize>(
        self,
        value: &T,
        to_text: impl FnOnce(&T) -> String,
    ) -> Result<String> {
        Ok(if self.json { serde_json::to_string(value)? + "\n" } else { to_text(value) })
    }

    pub(crate) fn print<T: Serialize>(
        self,
        value: &T,
        to_text: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        print(self.render(value, to_text)?)
    }
}

/// Nobody reads stdout any more. That ends a stream, and is no failure.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub(crate) struct OutputClosed;

/// Prints a result. The exit status is the same whether or not it is read.
pub(crate) fn print(text: impl AsRef<[u8]>) -> Result<()> {
    stream(text).or_else(|error| if error.is::<OutputClosed>() { Ok(()) } else { Err(error) })
}

/// Prints one more piece of something that goes on for as long as it is read.
pub(crate) fn stream(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(OutputClosed.into()),
        written => written.context("could not write the output"),
    }
}

pub(crate) fn say(line: impl Display) {
    _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

/// Asks a yes-or-no question. The answer is no if stdin is not a terminal.
pub(crate) fn confirm(question: &str) -> Result<bool> {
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

/// How something is going, which decides the colour that it is shown in.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Tone {
    Good,
    Bad,
    Warning,
    Idle,
    Busy,
}

impl Tone {
    /// A phase that this release does not know is shown as work under way.
    pub(crate) fn of_phase(phase: &Word<Phase>) -> Self {
        let Some(phase) = phase.known() else { return Self::Busy };
        match phase {
            Phase::Merged | Phase::InReview | Phase::NothingToDo => Self::Good,
            Phase::Failed | Phase::Blocked => Self::Bad,
            Phase::AwaitingConsent | Phase::Paused | Phase::Parked | Phase::Cancelled => {
                Self::Warning
            }
            Phase::Pending => Self::Idle,
            Phase::Planning
            | Phase::Building
            | Phase::Gating
            | Phase::Reviewing
            | Phase::Merging => Self::Busy,
        }
    }

    pub(crate) fn paint<T>(self, text: T) -> StyledObject<T> {
        match self {
            Self::Good => style(text).green(),
            Self::Bad => style(text).red(),
            Self::Warning => style(text).yellow(),
            Self::Idle => style(text).dim(),
            Self::Busy => style(text).cyan(),
        }
    }
}

/// Shows a ticket's phase in the colour of its tone.
pub(crate) fn phase(phase: &Word<Phase>) -> StyledObject<&Word<Phase>> {
    Tone::of_phase(phase).paint(phase)
}

/// Formats an RFC 3339 time in this machine's time zone.
pub(crate) fn time(time: &str) -> String {
    let local = |timestamp: jiff::Timestamp| {
        timestamp.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%b %d %T").to_string()
    };
    time.parse().map_or_else(|_| time.to_owned(), local)
}

/// Shows each RFC 3339 time in a sentence in this machine's time zone.
pub(crate) fn with_local_times(text: &str) -> String {
    static TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d{4}-\d\d-\d\dT[\d:]{8}Z"));
    TIME.replace_all(text, |found: &Captures| time(&found[0])).into_owned()
}

/// Formats a length of time. The longer it is, the less precisely it is given.
pub(crate) fn duration(millis: u64) -> String {
    match millis / 1000 {
        0..10 => format!("{:.1}s", millis as f64 / 1000.0),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// Describes tokens and their cost. Returns `None` if the provider reported neither.
pub(crate) fn usage(usage: UsageView) -> Option<String> {
    if usage == UsageView::default() {
        return None;
    }
    let UsageView { input_tokens, output_tokens, cost_usd } = usage;
    let cost = if cost_usd > 0.0 { format!(", worth ${cost_usd:.2}") } else { String::new() };
    Some(format!("{input_tokens} input and {output_tokens} output tokens{cost}"))
}

/// Lays out rows in columns that are as wide as their widest cell.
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

/// Lays out rows under their headings. With no rows, the result is empty.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut rows = rows.into_iter().peekable();
    let headings = rows.peek().map(|_| headings.map(|heading| style(heading).bold().to_string()));
    columns(headings.into_iter().chain(rows))
}
