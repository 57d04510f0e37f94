"""Takes a study to another machine: what goes into its lock, its pack, and its reproduction."""
