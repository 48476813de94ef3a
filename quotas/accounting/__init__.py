"""The records of who held what: claims in the `ledger`, their `charges`, and `summaries` of both."""
