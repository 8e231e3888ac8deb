//! How many calls a family may make at once, given what is left of its windows.

use std::cmp::Reverse;
use std::time::Duration;

use agb_model::settings::Quota;
use agb_model::{DAY, Family, Group, Share, Span, Timestamp, UtcOffset, Window};

use crate::context::Context;

/// A window counts as full only this long after its reset, since the service's clock is not the
/// coordinator's.
pub(super) const RESET_MARGIN: Duration = Duration::from_secs(30);

/// A family's cap, and the window that sets it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Level {
    pub(crate) cap: u32,
    pub(crate) window: Window,
    /// The share of that window which agb leaves to the owner at present.
    pub(super) reserve: Share,
}

pub(super) struct Rules<'a> {
    quota: &'a Quota,
    offset: UtcOffset,
    /// The family's cap while its quota is plentiful.
    base: u32,
    groups: &'a [&'a Group],
}

impl<'a> Rules<'a> {
    pub(super) fn of(family: &Family, groups: &'a [&'a Group], cx: &'a Context) -> Self {
        Self {
            quota: &cx.settings.quota,
            offset: cx.utc_offset,
            base: cx.pools.base(family),
            groups,
        }
    }

    /// The lowest level that any window sets, or `None` if there is no window to go by.
    pub(super) fn level_at(&self, time: Timestamp) -> Option<Level> {
        let levels = self.groups.iter().flat_map(|group| {
            let least = u32::from(group.has_overage && self.quota.allow_overage).min(self.base);
            let levels = group.windows.iter().map(move |window| self.level_of(*window, time));
            levels.map(move |level| Level { cap: level.cap.max(least), ..level })
        });
        // Of two spent windows, the one that comes back later is the limit.
        let spent_until = |level: &Level| {
            let Window { resets_at, span, .. } = level.window;
            (level.cap == 0).then(|| resets_at.unwrap_or(time + span.length()))
        };
        levels.min_by_key(|level| (level.cap, Reverse(spent_until(level)), level.window.left))
    }

    /// The window that a usage limit with this reset is of. A provider may round the two differently.
    pub(super) fn window_resetting_at(&self, reset: Timestamp) -> Option<Window> {
        let is_near =
            |own: Timestamp| own.since(reset).max(reset.since(own)) < Duration::from_hours(1);
        let windows = self.groups.iter().flat_map(|group| &group.windows);
        windows
            .filter(|window| window.resets_at.is_some_and(is_near))
            .min_by_key(|window| window.left)
            .copied()
    }

    /// The first time after `now` at which the cap is above zero, if nothing more is spent.
    pub(super) fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        // The cap can change only at these times, and when working hours end.
        let mut turns = Vec::new();
        for window in self.groups.iter().flat_map(|group| &group.windows) {
            if let Some(reset) = window.resets_at {
                turns.extend([reset + RESET_MARGIN, reset - last_stretch(window.span)]);
                turns.extend((1..7).map(|days| reset - DAY * days));
            }
        }
        let ends_of_work = turns.iter().chain([&now]).filter_map(|time| self.end_of_work(*time));
        let future = turns.iter().copied().chain(ends_of_work).filter(|time| *time > now);
        future.filter(|time| self.level_at(*time).is_some_and(|level| level.cap > 0)).min()
    }

    fn level_of(&self, mut window: Window, time: Timestamp) -> Level {
        if window.resets_at.is_some_and(|reset| reset + RESET_MARGIN <= time) {
            window.left = Share::ALL;
            window.resets_at = None;
        }
        let Quota { full, half, reserve, pace, spend_expiring, ref working, .. } = *self.quota;
        let to_reset = window.resets_at.map(|reset| reset.since(time));
        let is_expiring =
            spend_expiring && to_reset.is_some_and(|left| left <= last_stretch(window.span));
        let reserve = match to_reset {
            _ if is_expiring => Share::NONE,
            Some(to_reset) if pace && window.span == Span::Weekly => paced(reserve, to_reset),
            _ => reserve,
        };
        let at_work = working.as_ref().filter(|_| self.end_of_work(time).is_some());
        let reserve = at_work.map_or(reserve, |working| working.reserve.max(reserve));
        let cap = match window.left {
            left if left < reserve || left == Share::NONE => 0,
            left if left >= full || is_expiring => self.base,
            left if left >= half => (self.base / 2).max(1),
            _ => 1,
        };
        Level { cap: cap.min(self.base), window, reserve }
    }

    /// When the owner's working hours end, if `time` is within them.
    fn end_of_work(&self, time: Timestamp) -> Option<Timestamp> {
        self.quota.working.as_ref()?.end_after(time, self.offset)
    }
}

/// The time before its reset in which a window is about to expire.
fn last_stretch(span: Span) -> Duration {
    span.length() / 10
}

/// The owner's reserve, and a seventh of the rest for each day of the week that has yet to begin.
fn paced(reserve: Share, to_reset: Duration) -> Share {
    let days_to_come = (to_reset.as_millis().saturating_sub(1) / DAY.as_millis()).min(6) as u32;
    let rest = Share::ALL.hundredths() - reserve.hundredths();
    Share::from_hundredths(reserve.hundredths() + rest * days_to_come / 7)
}
