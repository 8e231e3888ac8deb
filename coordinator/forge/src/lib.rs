//! GitHub and Gitea, through octocrab.
