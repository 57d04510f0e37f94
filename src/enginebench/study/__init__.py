"""Reading a study file into a checked, fully resolved value."""
