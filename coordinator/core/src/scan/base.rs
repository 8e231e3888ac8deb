//! What the scans know of a project's base: its layout, and whether a merge has broken it.

use std::sync::Arc;

use agb_layout::Layout;
use agb_model::{RepoId, TicketId};

use super::ProjectScans;
use crate::{Core, Delivery};

impl ProjectScans {
    pub(crate) fn layout(&self) -> Option<Arc<Layout>> {
        self.now.layout.clone()
    }
}

impl Core {
    pub(crate) fn take_layout(&mut self, repo: &RepoId, layout: Arc<Layout>) {
        let Some(scans) = self.scans.get_volatile(repo) else { return };
        scans.now.is_layout_old = false;
        if scans.now.layout.replace(layout.clone()).is_none_or(|old| !Arc::ptr_eq(&old, &layout)) {
            self.tickets.move_all_holders();
            self.tickets.release_all_waiters();
        }
    }

    /// agb has moved the base, and a scan that is under way may not have seen that.
    pub(crate) fn outdate_layout(&mut self, repo: &RepoId) {
        if let Some(scans) = self.scans.get_volatile(repo) {
            (scans.now.is_layout_old, scans.now.has_missed_merge) = (true, scans.is_under_way());
        }
    }

    /// It stands until the base has moved past the merge of `ticket`.
    pub(crate) fn raise_base_alarm(&mut self, repo: &RepoId, ticket: &TicketId, alarm: String) {
        if let Some(Delivery::Merged { commit }) = self.tickets[ticket].delivery()
            && let Some(scans) = self.scans.get_mut(repo)
        {
            scans.base_alarm = Some((commit.clone(), alarm.clone()));
        }
        self.output.alarms.push(alarm);
    }

    pub fn base_alarms(&self) -> impl Iterator<Item = &String> {
        self.scans.iter().filter_map(|scans| scans.base_alarm.as_ref().map(|(_, alarm)| alarm))
    }
}
