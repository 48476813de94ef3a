"""Reading and changing the tree of departments. Every change goes through `revisions`."""
