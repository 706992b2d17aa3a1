"""Files and git repositories: worktrees, merges, diffs, snapshots and attachments."""
