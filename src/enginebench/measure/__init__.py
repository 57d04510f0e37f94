"""One server run: start, prove, warm up, measure, stop."""
