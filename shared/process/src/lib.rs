//! Supervised children and machine headroom: all OS-specific code.
