"""The secrets that people store, in the order of their steps:

1. `actions` stores and deletes them, and `encryption` keeps their values unreadable.
2. `listing` says which someone may use, and `choosing` settles at a submit whose secret each variable gets.
3. `delivery` reads the values when an attempt is launched. `masking` takes them out of what its pods say.
4. `upkeep` rotates the key, and erases the values that are no longer needed.
"""
