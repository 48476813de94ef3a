"""The files that a job leaves in its output folders, in the order of their steps:

1. `records` notes that a pod has some, and in the end says whether all were saved.
2. `copying` brings them from the pod into the file store. `lifecycle.output_transfer` runs it.
3. `listing` presents an attempt's files as one folder, which `archive` packs and `previews` looks into.
4. `inputs` gathers them for a job that has waited for their jobs.
"""
