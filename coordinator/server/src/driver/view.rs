//! A read-only view of the state.

use agb_core::Core;
use agb_model::AgentName;

use super::{Background, State};

pub(crate) struct View<'a>(pub(crate) &'a State);

impl<'a> View<'a> {
    pub(crate) fn core(&self) -> &'a Core {
        &self.0.core
    }

    pub(crate) fn problems(&self) -> impl Iterator<Item = (Background, &'a String)> + use<'a> {
        self.0.problems.iter().map(|(work, problem)| (*work, problem))
    }

    pub(crate) fn is_standby_following(&self, name: &AgentName) -> bool {
        self.0.is_followed_by(name)
    }

    pub(crate) fn standby_problem(&self, name: &AgentName) -> Option<&'a String> {
        self.0.standbys.get(name)?.1.as_ref()
    }
}
