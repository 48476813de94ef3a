"""A job's code: `file_selection` chooses the files, `packing` finds them here, and `uploading` sends them.

An upload is a list of `members.Member`. Each has a `content.Content`, which describes its bytes and does not hold them.
The portal reads archives, and chooses among their files, with these same modules.
"""
