"""Measures enginebench itself, beside its peers. docs/client.md has the method and figures."""
