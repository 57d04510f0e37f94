"""Works out which jobs a study still needs, and why."""
