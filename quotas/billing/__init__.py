"""Cost reports and budgets, read from what `quotas.accounting` has recorded."""
