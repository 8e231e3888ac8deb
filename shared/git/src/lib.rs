//! Mirrors, worktrees, packs and the owner's checkout.
