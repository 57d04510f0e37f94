"""The load generator: sends requests and times their streams."""
