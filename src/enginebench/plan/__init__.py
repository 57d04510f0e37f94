"""Lists a study's jobs, and says which of them are stale and why."""
