//! Gates: a project's commands that a candidate must pass.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::Globs;
use crate::settings::Period;
use crate::words::worded;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub name: String,
    /// A line for `sh -c`.
    pub command: String,
    /// The folder that it runs in. It is empty for the repository's root.
    pub dir: String,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    pub parser: Parser,
    /// A glob, relative to `dir`, that matches the JUnit files that it writes.
    pub report: Option<String>,
    pub has_network: bool,
}

worded! {
    /// How a gate's tests are counted.
    Parser {
        /// Any of the runners below whose summary it prints.
        Auto = "auto",
        ExitCode = "exit-code",
        Junit = "junit",
        Cargo = "cargo",
        Dotnet = "dotnet",
        Go = "go",
        Gradle = "gradle",
        Jest = "jest",
        Maven = "maven",
        Mocha = "mocha",
        Node = "node",
        Pytest = "pytest",
        Rspec = "rspec",
        Swift = "swift",
        Unittest = "unittest",
        Vitest = "vitest",
        Xcodebuild = "xcodebuild",
    }
}

/// A project's gates, in the order that they run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Gates(pub Vec<Gate>);

impl Gates {
    /// The time limit for a project's commands that are not gates, such as its set-up.
    pub fn longest_timeout(&self) -> Duration {
        self.0.iter().map(|gate| gate.timeout).max().unwrap_or_default()
    }
}

impl Gate {
    /// The gate that the others may build on, and that runs first.
    pub const BUILD: &str = "build";
}

/// How often a project's gates have been run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct GateRuns {
    /// The runs on a change, with all the tests.
    pub whole: u32,
    /// The runs with only the tests that a change concerns.
    pub narrowed: u32,
    /// The runs on a base.
    pub baseline: u32,
}

impl GateRuns {
    /// The runs that have been added since the count was `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            whole: self.whole.saturating_sub(earlier.whole),
            narrowed: self.narrowed.saturating_sub(earlier.narrowed),
            baseline: self.baseline.saturating_sub(earlier.baseline),
        }
    }
}

impl std::ops::AddAssign for GateRuns {
    fn add_assign(&mut self, more: Self) {
        self.whole = self.whole.saturating_add(more.whole);
        self.narrowed = self.narrowed.saturating_add(more.narrowed);
        self.baseline = self.baseline.saturating_add(more.baseline);
    }
}

/// A gate as a settings file or a plan gives it: a command, or a table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
#[schemars(!remote)]
pub struct GateEntry {
    /// A line for `sh -c`.
    pub(crate) command: String,
    /// The folder that it runs in. Default: the repository's root.
    pub(crate) dir: Option<String>,
    /// Its time limit, in place of `gate_timeout`.
    pub(crate) timeout: Option<Period>,
    /// The programs that a machine must have for it.
    #[serde(default)]
    pub(crate) tools: BTreeSet<String>,
    /// How its tests are counted. Default: auto.
    pub(crate) parser: Option<Parser>,
    /// A glob, from `dir`, of the JUnit files that it writes.
    pub(crate) report: Option<String>,
    /// Whether it may use the network, in place of `gate_network`.
    pub(crate) network: Option<bool>,
}

/// A shell command, or a table.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum WrittenGate {
    Command(String),
    #[serde(skip_serializing)]
    #[expect(dead_code, reason = "only the schema has it")]
    Table(GateEntry),
}

impl GateEntry {
    pub fn of(command: &str) -> Self {
        Self { command: command.to_owned(), ..Self::default() }
    }

    /// People blank a gate out to disable it. Run as a command, a blank gate would pass anything.
    pub(crate) fn is_blank(&self) -> bool {
        self.command.trim().is_empty()
    }

    pub(crate) fn resolve(&self, name: &str, timeout: Duration, has_network: bool) -> Gate {
        let parts = self.dir.iter().flat_map(|dir| dir.trim().split('/'));
        let implied = if self.report.is_some() { Parser::Junit } else { Parser::Auto };
        Gate {
            name: name.to_owned(),
            command: self.command.clone(),
            dir: parts.filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/"),
            timeout: Period::or(self.timeout, timeout),
            parser: self.parser.unwrap_or(implied),
            report: self.report.clone(),
            has_network: self.network.unwrap_or(has_network),
        }
    }

    pub(crate) fn mistakes(&self, name: &str) -> Vec<String> {
        let paths = self.dir.iter().chain(&self.report);
        let mut mistakes: Vec<_> =
            paths.filter_map(|path| Some(Globs::check(path).err()?.to_string())).collect();
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-.:".contains(c)) {
            mistakes.push("a gate's name may have letters, digits and `_-.:`".to_owned());
        }
        match (self.parser, &self.report) {
            (Some(Parser::Junit), None) => {
                mistakes.push("needs `report`, the JUnit files that it writes".to_owned());
            }
            (Some(parser), Some(_)) if parser != Parser::Junit => {
                mistakes.push(format!("`report` is for the parser junit, not for {parser}"));
            }
            _ => {}
        }
        mistakes
    }
}

impl<'de> Deserialize<'de> for GateEntry {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        /// Unlike an untagged enum, this keeps the error about a mistyped key.
        struct CommandOrTable;

        impl<'de> Visitor<'de> for CommandOrTable {
            type Value = GateEntry;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a shell command, or a table with a `command`")
            }

            fn visit_str<E>(self, command: &str) -> Result<GateEntry, E> {
                Ok(GateEntry::of(command))
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<GateEntry, A::Error> {
                GateEntry::deserialize(MapAccessDeserializer::new(table))
            }
        }

        input.deserialize_any(CommandOrTable)
    }
}
