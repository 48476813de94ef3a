"""Uploaded code: `receiving` takes an archive in, `store` keeps it, and `packer` gives each job its part.

What an upload is, and which files belong in one, is in `jobdeck.uploads`.
"""
