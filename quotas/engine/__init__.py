"""Which jobs start, wait or are evicted. `admission.decide` is the way in, and knows no database."""
