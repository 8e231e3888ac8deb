//! Faults that a test can switch on, to show that the simulation is able to fail.
//!
//! Each mutant disables one guard, at the place where that guard asks [`Mutant::is_active`].
//! `tests/sim/mutants.rs` switches them on one at a time, and expects the simulation to report the
//! rule that is then broken. Outside tests no mutant is ever active, and the compiler drops them.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(test, derive(strum::VariantArray))]
pub(crate) enum Mutant {
    ResultFenceIgnored,
    ReportFenceIgnored,
    RegrantedTaskAdopted,
    PoolCapOffByOne,
    FamilyCapNotShared,
    UsageLimitIgnored,
    EarlierJobsNotWeighed,
    PassCountsForAnyTree,
    MergeOnAnotherVerdict,
    FixRoundRenewsBudget,
    DeliveryAbandoned,
    PlannedFilesUnchecked,
    WaitersNeverReleased,
    ApprovalHoldsForAnyChange,
    BuiltOnChangesRequested,
    StackMergesFromTheTop,
    SideMergeCounts,
    NewPrimarySkipsScan,
    StaleCopyBids,
}

#[cfg(test)]
thread_local! {
    pub(crate) static ACTIVE: std::cell::Cell<Option<Mutant>> = const { std::cell::Cell::new(None) };
}

impl Mutant {
    #[cfg(test)]
    pub(crate) fn is_active(self) -> bool {
        ACTIVE.get() == Some(self)
    }

    #[cfg(not(test))]
    pub(crate) const fn is_active(self) -> bool {
        false
    }
}
