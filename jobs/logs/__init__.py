"""`collector` reads a container's output, `parser` turns it into lines, and `store` keeps them.

`followers` runs a collector for each log that a watcher follows.
"""
