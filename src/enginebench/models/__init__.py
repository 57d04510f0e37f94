"""Model files: finding, fetching, counting and converting them."""
