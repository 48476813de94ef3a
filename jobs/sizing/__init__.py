"""From the resources that a file asks for to pods that fit a cluster's nodes. `job_size` is the way in."""
