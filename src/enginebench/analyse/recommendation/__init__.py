"""What to deploy, on how many machines, at what cost, and why."""
