"""The file store, which holds uploads, outputs and the logs of ended attempts. Read `store` first."""
