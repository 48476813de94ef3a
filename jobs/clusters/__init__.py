"""What Jobdeck knows of each cluster, how it connects to one, and what operators do to them."""
