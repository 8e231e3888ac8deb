//! What a ticket asks for, and the phases that people see it pass through.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::digest;
use crate::{Remark, TicketId, Waivers};

/// A ticket as it was submitted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TicketSpec {
    pub id: TicketId,
    pub brief: Brief,
    /// The tickets that must have merged before this one starts.
    pub needs: Vec<TicketId>,
    pub route: Route,
    /// Whether each strike moves it one tier up.
    pub climbs: bool,
    /// Whether its first tier is agb's to choose, as that of an issue with no label for it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_open_tier: bool,
    /// Whether an issue's text is known to be all by maintainers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_by_maintainers: bool,
    pub waivers: Waivers,
    /// The files that an issue says it will change. It is empty if they are not known.
    pub files: Vec<String>,
    /// Whether it fixes a red base, and so waits for no hold.
    pub is_urgent: bool,
    pub slice: Option<Slice>,
    /// An issue's page on its forge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<Box<str>>,
}

impl TicketSpec {
    /// A ticket that needs no other, and of which nothing more is known.
    pub fn new(id: TicketId, brief: Brief) -> Self {
        Self {
            id,
            brief,
            needs: Vec::new(),
            route: Route::default(),
            climbs: false,
            has_open_tier: false,
            is_by_maintainers: false,
            waivers: Waivers::default(),
            files: Vec::new(),
            is_urgent: false,
            slice: None,
            url: None,
        }
    }
}

/// An issue's place among the parts of a spec.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slice {
    /// The spec's number.
    pub of: u64,
    /// Slices with lower positions are built first.
    pub position: u64,
}

/// What a builder is told about a ticket, and what its change is checked against.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Brief {
    /// The plan's id, or the number.
    pub name: String,
    pub title: String,
    pub body: String,
    /// What an issue's maintainers have added, oldest first.
    pub comments: Vec<Remark>,
    /// Globs of the files that may change. If it is empty, any file may.
    pub scope: Vec<String>,
    /// Globs of the files that must not change.
    pub rails: Vec<String>,
    /// The target that a sweep made this ticket for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
}

impl Brief {
    /// Whether work that was done for this brief also serves `other`. Comments make no difference.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        *self == Self { comments: self.comments.clone(), ..other.clone() }
    }

    /// Identifies a plan's ticket wherever the plan and its repository are. Landed commits carry it,
    /// so it must stay the same from release to release.
    ///
    /// Rails and white space do not count. A sweep's ticket is known by its target, and not by the
    /// scope that it shares with the others, which may be widened for the sake of one.
    pub fn fingerprint(&self) -> String {
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut files: Vec<_> = match &self.target {
            Some(target) => vec![target.as_str()],
            None => self.scope.iter().map(|glob| glob.trim()).collect(),
        };
        files.sort_unstable();
        let name = self.name.to_ascii_lowercase();
        digest(&[&name, &words(&self.title), &words(&self.body), &files.join("\0")])[..20]
            .to_owned()
    }
}

/// Which models should build a ticket.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Route {
    pub tier: Tier,
    /// The pool or family to prefer.
    pub hint: Option<String>,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    Cheap,
    #[default]
    Mid,
    Frontier,
}

impl Tier {
    pub const ALL: [Self; 3] = [Self::Cheap, Self::Mid, Self::Frontier];

    /// The tier that is `steps` above this one, or the highest.
    pub fn up(self, steps: u32) -> Self {
        let mut above = Self::ALL.into_iter().filter(|tier| *tier >= self);
        above.nth(steps as usize).unwrap_or(Self::Frontier)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cheap => "cheap",
            Self::Mid => "mid",
            Self::Frontier => "frontier",
        }
    }
}

/// Where a ticket stands.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Phase {
    Pending,
    Planning,
    Building,
    Gating,
    Reviewing,
    AwaitingConsent,
    Merging,
    InReview,
    Merged,
    NothingToDo,
    Paused,
    Blocked,
    Failed,
    Parked,
    Cancelled,
}

impl Phase {
    /// Whether agb has nothing more to do for the ticket until a person acts.
    pub fn is_settled(self) -> bool {
        matches!(
            self,
            Self::AwaitingConsent
                | Self::InReview
                | Self::Merged
                | Self::NothingToDo
                | Self::Blocked
                | Self::Failed
                | Self::Parked
                | Self::Cancelled
        )
    }
}
