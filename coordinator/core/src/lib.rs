//! Every decision of the coordinator, with no I/O and no clock.
