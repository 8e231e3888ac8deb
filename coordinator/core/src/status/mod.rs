//! How things stand, worked out from all the parts for people to see. Nothing here decides or
//! changes anything.

mod attention;
mod forecast;
mod health;
mod inbox;
mod notices;
mod pools;
mod stages;
mod tickets;

pub use self::attention::OpenPull;
pub(crate) use self::attention::{attention_for, awaits_run, may_merge, pull_of};
pub use self::forecast::Forecast;
pub(crate) use self::forecast::forecast_of;
pub(crate) use self::health::{count_awaiting_run, stoppages};
pub use self::inbox::{Inbox, InboxItem};
pub(crate) use self::inbox::{digest, inbox};
pub(crate) use self::notices::new_notices;
pub use self::pools::{PoolState, PoolUse};
pub(crate) use self::pools::{hindrance_on, pool_use, room_on};
pub(crate) use self::stages::{is_stalled, moved_stages};
#[cfg(test)]
pub(crate) use self::tickets::explain;
pub(crate) use self::tickets::{foreground, is_held_up, standing};
