"""A job's code: `file_selection` chooses the files, `receiving` takes an archive in, and `store` keeps it."""
