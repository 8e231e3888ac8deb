//! Maps the coordinator's enums to those of the views. Each match is exhaustive, so a new variant
//! does not compile until it has a word.

use agb_core::{Attention, LeaseChange, LeaseKind, Mode, PoolState, RunState, TimedStage, Trigger};
use agb_proto::word::{self, Word};
use agb_tracker::Bucket;

pub(super) fn dispatch_state(mode: Mode) -> Word<word::DispatchState> {
    Word::Known(match mode {
        Mode::Active => word::DispatchState::Active,
        Mode::Draining { .. } => word::DispatchState::Draining,
        Mode::Paused => word::DispatchState::Paused,
    })
}

pub(super) fn stage(stage: TimedStage) -> Word<word::TicketStage> {
    Word::Known(match stage {
        TimedStage::Queue => word::TicketStage::Queue,
        TimedStage::Plan => word::TicketStage::Plan,
        TimedStage::Build => word::TicketStage::Build,
        TimedStage::Gate => word::TicketStage::Gate,
        TimedStage::Review => word::TicketStage::Review,
        TimedStage::Pull => word::TicketStage::Pull,
        TimedStage::Merge => word::TicketStage::Merge,
        TimedStage::Done => word::TicketStage::Done,
    })
}

pub(super) fn need(attention: &Attention) -> Word<word::Need> {
    Word::Known(match attention {
        Attention::Approval => word::Need::Approval,
        Attention::Consent => word::Need::Consent,
        Attention::Answer { .. } => word::Need::Answer,
        Attention::Retry => word::Need::Retry,
        Attention::Confirmation => word::Need::Confirmation,
        Attention::Look => word::Need::Look,
    })
}

pub(super) fn run_state(state: &RunState) -> Word<word::RunState> {
    Word::Known(match state {
        RunState::Running => word::RunState::Running,
        RunState::Stopping { .. } | RunState::Finishing => word::RunState::Stopping,
        RunState::Stopped { .. } => word::RunState::Stopped,
        RunState::Finished => word::RunState::Finished,
    })
}

pub(super) fn task_kind(kind: &LeaseKind) -> Word<word::TaskKind> {
    Word::Known(match kind {
        LeaseKind::Build { .. } => word::TaskKind::Build,
        LeaseKind::Check { .. } => word::TaskKind::Check,
    })
}

pub(super) fn lease_change(change: LeaseChange) -> Word<word::LeaseChange> {
    Word::Known(match change {
        LeaseChange::Granted => word::LeaseChange::Granted,
        LeaseChange::Released => word::LeaseChange::Released,
        LeaseChange::Expired => word::LeaseChange::Expired,
        LeaseChange::Revoked => word::LeaseChange::Revoked,
    })
}

pub(super) fn pool_state(state: PoolState) -> Word<word::PoolState> {
    Word::Known(match state {
        PoolState::Metered => word::PoolState::Metered,
        PoolState::Unmetered => word::PoolState::Unmetered,
        PoolState::Unread => word::PoolState::Unread,
        PoolState::Depleted => word::PoolState::Depleted,
        PoolState::Suspended => word::PoolState::Suspended,
    })
}

pub(super) fn scan_trigger(trigger: Trigger) -> Word<word::ScanTrigger> {
    Word::Known(match trigger {
        Trigger::Interval => word::ScanTrigger::Interval,
        Trigger::Finish => word::ScanTrigger::Finish,
        Trigger::Command => word::ScanTrigger::Command,
        Trigger::Webhook => word::ScanTrigger::Webhook,
    })
}

pub(super) fn bucket(bucket: Bucket) -> Word<word::Bucket> {
    Word::Known(match bucket {
        Bucket::Ready => word::Bucket::Ready,
        Bucket::Blocked | Bucket::Unread => word::Bucket::Blocked,
        Bucket::Unresolved => word::Bucket::Unresolved,
        Bucket::Spec => word::Bucket::Spec,
        Bucket::Excluded => word::Bucket::Excluded,
    })
}

pub(super) fn clump_mode(mode: agb_layout::Mode) -> Word<word::ClumpMode> {
    Word::Known(match mode {
        agb_layout::Mode::Closure => word::ClumpMode::Closure,
        agb_layout::Mode::NoIncludeGraph => word::ClumpMode::NoIncludeGraph,
        agb_layout::Mode::Subtree => word::ClumpMode::Subtree,
    })
}
