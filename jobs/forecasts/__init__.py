"""Whether and when a job would start, found by running admission on a copy of the present."""
