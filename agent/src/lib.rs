//! The agent: its link to the coordinator, workspaces, providers and the build pipeline.
