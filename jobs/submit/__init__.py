"""A submit, in the order of its steps:

1. `request` is what was asked for, and `submitting.submit` takes it through the rest.
2. `prepare` reads its file and checks each job against its queue, which `queues` chooses.
   `defaults` fills in what its team has chosen, and `checkpoints` finds the checkpoint that it resumes.
3. `routing` sizes the job for each cluster and node pool where it may run. `builds` plans its image, if it needs one.
4. `create` stores the jobs, and `new_attempts` puts each into its queue. `dependencies` stores what they wait for.

`later_steps` finds the jobs that a retry takes with it, and `clones` what a clone must be given.

From there `jobs.lifecycle` takes over.
"""
