"""The numbers that jobs print.

`catching_up` feeds each stored log to a `reader`, which knows the `bars` and `formats` of training libraries. `series`
keeps the points, `curves` thins them for a chart, and `results` compares the jobs of a set. `progress` is for lists.
"""
