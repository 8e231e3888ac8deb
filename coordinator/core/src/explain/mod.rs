//! Every reason and event that the core reports, as data, and all of their English.
//!
//! The parts decide with these enums, and never with their text. A value becomes text only when it
//! is shown, or when it goes into a record that keeps text, such as a ticket's history.

mod alarm;
mod attention;
mod collision;
mod failure;
mod history;
mod landing;
mod learning;
mod notification;
mod project;
mod pull;
mod quota;
mod refusal;
mod run;
mod scan;
mod shortage;
mod stack;
mod standing;
mod wait;

pub(crate) use self::alarm::Alarm;
pub use self::attention::Attention;
pub(crate) use self::attention::Stoppage;
pub(crate) use self::collision::{ClosureMiss, Collision, HoldKind};
pub(crate) use self::failure::{AdHocFailure, BackoffCause, LeaseLoss, Ruling, TicketEnd};
pub use self::history::Note;
pub(crate) use self::history::{BreakUp, HostsSetting, PullAction, TicketEvent};
pub(crate) use self::landing::{Hindrance, LandingFault};
pub use self::learning::{LessonSource, TierChoice, TierEstimate};
pub use self::notification::{Counts, Message};
pub(crate) use self::notification::{Digest, DigestItem, TicketNews, TicketSubject};
pub(crate) use self::project::ProjectWait;
pub use self::project::Trip;
pub(crate) use self::pull::{
    BuilderText, Deferral, NoFixRound, OPERATOR, PullTrouble, PullWait, Risk,
};
pub(crate) use self::quota::{Depletion, NoCredit, ProbeFault, Stop};
pub(crate) use self::refusal::NoMerge;
pub use self::refusal::Refusal;
pub(crate) use self::refusal::{NoProvider, NoRetry, NoTakingBack, TooLate};
pub(crate) use self::run::{RunRemark, RunStop};
pub(crate) use self::scan::{IssueEnding, Prediction, ScanDecision, ScanDeferral};
pub(crate) use self::shortage::{Lack, Shortage};
pub(crate) use self::stack::{Unfit, Unready, WithoutLower, cited};
pub use self::standing::Standing;
pub(crate) use self::standing::{BuildDelay, Reason};
pub(crate) use self::wait::Wait;
