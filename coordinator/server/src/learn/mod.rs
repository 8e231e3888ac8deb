//! The I/O around what agb learns: checking lessons against the base, the operator's commands for them,
//! and proposing them for a project's guide.

mod commands;
mod corrections;
mod lapsing;
mod proposal;

pub(crate) use self::commands::{
    add_lesson, forget_lessons, list_auto_stops, list_lessons, resume_auto,
};
pub(crate) use self::corrections::corrections_in;
pub(crate) use self::lapsing::{drop_lapsed, lessons_for_build};
pub(crate) use self::proposal::propose_lessons;
