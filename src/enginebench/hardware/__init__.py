"""What the machine is, what it can do at most, and how it is doing."""
