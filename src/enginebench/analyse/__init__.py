"""Pure analysis: tables in, verdicts and checks out."""
