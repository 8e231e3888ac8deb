//! Most tickets leave most of their parts blank. A blank part is not stored, and a large one takes no
//! memory either.

use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::pulls::Proposal;

pub(crate) fn is_blank<T: Default + PartialEq>(part: &T) -> bool {
    *part == T::default()
}

/// A [`Proposal`] that is allocated when it is first changed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LazyProposal(Option<Box<Proposal>>);

impl LazyProposal {
    pub(crate) fn free_if_blank(&mut self) {
        self.0.take_if(|proposal| is_blank(&**proposal));
    }
}

impl Deref for LazyProposal {
    type Target = Proposal;

    fn deref(&self) -> &Proposal {
        static BLANK: LazyLock<Proposal> = LazyLock::new(Proposal::default);
        self.0.as_deref().unwrap_or(&BLANK)
    }
}

impl DerefMut for LazyProposal {
    fn deref_mut(&mut self) -> &mut Proposal {
        self.0.get_or_insert_default()
    }
}
