//! Names and numbers that identify things.
//!
//! A name is checked when it is made, so holding one proves that it is safe where it is used: in a
//! path, a ref name or a git argument. Its clones share their text.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::text::digest;

/// The error for a text that is not a valid name of the expected kind.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a valid {kind}: {rule}")]
pub struct InvalidId {
    text: String,
    kind: &'static str,
    rule: &'static str,
}

macro_rules! checked_name {
    ($(#[$doc:meta])* $name:ident, $kind:literal, $valid:expr, $rule:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(#[schemars(with = "String")] Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        /// Names are ordered as their texts are. This comparison is faster for short or shared
        /// texts, which matters because every lookup of a ticket uses it.
        impl Ord for $name {
            #[inline]
            fn cmp(&self, other: &Self) -> Ordering {
                match Arc::ptr_eq(&self.0, &other.0) {
                    true => Ordering::Equal,
                    false => self.0.bytes().cmp(other.0.bytes()),
                }
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(text: String) -> Result<Self, InvalidId> {
                if $valid(&text) {
                    Ok(Self(text.into()))
                } else {
                    Err(InvalidId { text, kind: $kind, rule: $rule })
                }
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                text.to_owned().try_into()
            }
        }

        impl From<$name> for String {
            fn from(name: $name) -> String {
                name.as_str().to_owned()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

const WORD: &str =
    "use up to 200 letters, digits, `_`, `.` and `-`, starting with a letter or digit";
const HASH: &str = "it must be 40 hexadecimal digits";

checked_name!(
    /// A ticket's id within its plan.
    EntryId, "ticket id", is_word, WORD
);
checked_name!(AgentName, "agent name", is_word, WORD);
checked_name!(
    /// A label for something that a machine is or has, such as `macos`.
    Tag, "tag", is_word, WORD
);
checked_name!(
    /// The SHA-256 of a public key.
    KeyId, "key id", |text: &str| text.len() == 64 && is_word(text), "it must be 64 hexadecimal digits"
);
checked_name!(PoolName, "pool name", is_word, WORD);
checked_name!(ProviderName, "provider name", is_word, WORD);
checked_name!(
    /// The account whose quota a machine spends. Machines with the same logins name the same
    /// account.
    Account, "account", is_word, WORD
);
checked_name!(
    /// Models that share a quota.
    Family, "family", is_word, WORD
);
checked_name!(
    /// A coding CLI's own name for a conversation.
    SessionId, "session id", is_word, WORD
);
checked_name!(
    /// Names a run. The same plan on the same repository always gets the same id.
    RunId, "run id", is_word, WORD
);
checked_name!(
    /// Names a repository, and so its mirrors.
    RepoId, "repository id", is_word, WORD
);
checked_name!(
    /// A ticket's name in paths and refs.
    Slug, "slug", |text| is_word(text) && !text.contains('.'), "use letters, digits, `_` and `-`"
);
checked_name!(
    /// A repository on a forge, as `owner/name`.
    RepoName, "repository", is_repo_name, "write it as OWNER/NAME"
);
checked_name!(
    /// Where a coordinator can be reached.
    Address, "address", is_address, "write it as HOST:PORT, such as mini.local:7433"
);
checked_name!(Branch, "branch name", is_branch, "git does not allow it");
checked_name!(Commit, "commit", is_hash, HASH);
checked_name!(Tree, "tree", is_hash, HASH);

impl Default for Account {
    fn default() -> Self {
        Self("default".into())
    }
}

impl Tag {
    /// Compares tags without regard to letter case, since people write `macOS`.
    pub fn is(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.-".contains(c)
}

fn is_word(text: &str) -> bool {
    text.len() <= 200
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(is_word_char)
}

fn is_address(text: &str) -> bool {
    let is_named = |(host, port): (&str, &str)| is_word(host) && port.parse::<u16>().is_ok();
    text.parse::<std::net::SocketAddr>().is_ok() || text.split_once(':').is_some_and(is_named)
}

fn is_repo_name(text: &str) -> bool {
    let is_part = |part: &str| !matches!(part, "" | "." | "..") && part.chars().all(is_word_char);
    text.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

/// Applies the rules of `git check-ref-format --branch`.
fn is_branch(text: &str) -> bool {
    let is_part =
        |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    text.split('/').all(is_part)
        && !text.starts_with('-')
        && !text.ends_with('.')
        && !text.contains("..")
        && !text.contains("@{")
        && !text.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
}

fn is_hash(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Makes a safe name that people can recognise by `hint` and that `key` makes unique.
fn derived_name(hint: &str, key: &[&str]) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
    let hint: String = hint.chars().map(plain).take(40).collect();
    let name = format!("{hint}-{}", &digest(key)[..10]);
    name.trim_start_matches('-').to_owned()
}

impl RunId {
    pub(crate) fn derive(hint: &str, key: &[&str]) -> Self {
        Self(derived_name(hint, key).into())
    }
}

impl RepoId {
    pub(crate) fn derive(hint: &str, key: &[&str]) -> Self {
        Self(derived_name(hint, key).into())
    }
}

impl RepoName {
    pub fn owner(&self) -> &str {
        self.0.split('/').next().unwrap_or(&self.0)
    }

    /// The part after the owner.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or(&self.0)
    }

    /// Forges ignore letter case in repository names, so one repository has many spellings.
    pub fn lowercase(&self) -> Self {
        Self(self.0.to_ascii_lowercase().into())
    }
}

impl Slug {
    /// The ref in agb's mirrors that keeps a commit from one of the ticket's attempts.
    pub fn rescue_ref(&self, commit: &Commit) -> String {
        format!("refs/rescue/{self}/{}", commit.short())
    }

    /// The ref that keeps one of the ticket's candidates after it failed integration.
    pub fn quarantine_ref(&self, commit: &Commit) -> String {
        format!("refs/quarantine/{self}/{}", commit.short())
    }
}

impl Branch {
    pub fn full_ref(&self) -> String {
        format!("refs/heads/{}", self.0)
    }
}

impl Commit {
    pub fn short(&self) -> &str {
        &self.0[..8]
    }
}

/// One piece of work, wherever it came from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TicketId {
    Entry { run: RunId, id: EntryId },
    Issue { project: RepoName, number: u64 },
}

impl TicketId {
    /// The name within its run: the plan's id, or the issue's number.
    pub fn short(&self) -> String {
        match self {
            Self::Entry { id, .. } => id.to_string(),
            Self::Issue { number, .. } => number.to_string(),
        }
    }

    /// The short name as it is written in a sentence, where an issue has its `#`.
    pub fn cited(&self) -> String {
        match self {
            Self::Entry { id, .. } => id.to_string(),
            Self::Issue { number, .. } => format!("#{number}"),
        }
    }

    pub fn issue_number(&self) -> Option<u64> {
        match self {
            Self::Entry { .. } => None,
            Self::Issue { number, .. } => Some(*number),
        }
    }

    pub fn slug(&self) -> Slug {
        Slug(derived_name(&self.short(), &[&self.to_string()]).into())
    }

    /// Whether a person who types `name` may mean this ticket.
    pub fn answers_to(&self, name: &str) -> bool {
        let is = |spelling: String| spelling.eq_ignore_ascii_case(name);
        is(self.short())
            || is(self.to_string())
            || matches!(self, Self::Issue { project, number }
                if is(format!("#{number}")) || is(format!("{}#{number}", project.name())))
    }
}

/// The name that is unique across runs and projects.
impl fmt::Display for TicketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Entry { run, id } => write!(f, "{run}/{id}"),
            Self::Issue { project, number } => write!(f, "{project}#{number}"),
        }
    }
}

/// The period during which one coordinator is the primary. Each failover starts a higher term.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Term(pub u64);

impl Term {
    pub const FIRST: Self = Self(1);

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The number after `last`, in a sequence that continues across terms.
    ///
    /// The term takes the bits above the lowest 40, so that everything a later coordinator counts
    /// is higher than anything an earlier one did, whatever it missed.
    pub fn next_after(self, last: u64) -> u64 {
        last.max((self.0 - 1) << 40) + 1
    }
}

/// The rising number that proves an agent's right to a task.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Fence(pub u64);

impl Fence {
    pub fn term(self) -> Term {
        Term((self.0 >> 40) + 1)
    }
}

/// Identifies a task by the fence of its first grant. When the task is adopted, its fence changes
/// and its id stays.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub u64);

impl TaskId {
    /// The term in which the task was first granted.
    pub fn term(self) -> Term {
        Fence(self.0).term()
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(id: &str) -> TicketId {
        TicketId::Entry { run: "plan-1".parse().unwrap(), id: id.parse().unwrap() }
    }

    #[test]
    fn an_id_that_git_would_refuse_in_a_ref_gets_a_safe_slug() {
        for id in ["a..b", "x.lock", "end.", &"long".repeat(50)] {
            let slug = entry(id).slug();
            assert!(slug.as_str().parse::<Slug>().is_ok(), "{slug}");
            assert!(slug.as_str().parse::<Branch>().is_ok(), "{slug}");
        }
        assert_ne!(entry("a.b").slug(), entry("a-b").slug());
    }

    #[test]
    fn an_issue_answers_to_each_of_its_spellings_and_no_other() {
        let issue = TicketId::Issue { project: "acme/shop".parse().unwrap(), number: 821 };
        for name in ["821", "#821", "shop#821", "Acme/Shop#821"] {
            assert!(issue.answers_to(name), "{name}");
        }
        for name in ["82", "api#821", "other/shop#821"] {
            assert!(!issue.answers_to(name), "{name}");
        }
    }

    #[test]
    fn a_branch_cannot_be_an_option_or_a_revision_expression() {
        for bad in ["", "-f", "a..b", "main^", "a b", "a//b", "x.lock", "a@{1}", "a:b"] {
            assert!(bad.parse::<Branch>().is_err(), "{bad}");
        }
        assert!("release/été-1.2".parse::<Branch>().is_ok());
    }

    #[test]
    fn a_later_term_counts_above_every_earlier_number() {
        assert_eq!(Term::FIRST.next_after(0), 1);
        assert!(Term(2).next_after(5) > Term::FIRST.next_after(1_000_000_000));
    }
}
