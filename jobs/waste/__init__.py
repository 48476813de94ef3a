"""Money that went on unused resources, failed attempts and idle workspaces.

`itemising` divides each charge into the `figures`, and `report` adds those up. `smaller_size`, `withdrawals` and
`remedies` say what to do about a row, and `weekly` tells owners.
"""
