//! Git as a job finds it, and as the owner has set it up.

mod habits;
mod ordinary;
mod submodules;
