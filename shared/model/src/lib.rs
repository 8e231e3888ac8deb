//! Ids, tickets, outcomes, settings and file formats, with no I/O.
