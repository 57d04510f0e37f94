"""Why one variant is slower than another: where the time goes, and what was seen beside it."""
