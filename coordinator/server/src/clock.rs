//! The wall clock. The core reads no clock, so the server passes it the time from here.

use std::time::SystemTime;

use agb_model::{Timestamp, UtcOffset};

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// Returns the offset that this machine's time zone has now.
pub(crate) fn utc_offset() -> UtcOffset {
    UtcOffset(jiff::tz::TimeZone::system().to_offset(jiff::Timestamp::now()).seconds())
}
