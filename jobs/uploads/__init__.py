"""A job's code: `file_selection` chooses the files, `receiving` takes an archive in, and `store` keeps it.

An upload is a list of `members.Member`. Each has a `content.Content`, which describes its bytes and does not hold them.
"""
