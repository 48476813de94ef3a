"""A department's settings as plain data, and the rules that a whole tree must obey."""
