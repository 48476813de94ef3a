from django.dispatch import Signal

# Sent inside the transaction that changed a limit or a cluster: waiting claims may fit now.
capacity_changed = Signal()
# Sent inside the transaction that raised a `BudgetAlarm`, with the `alarm`.
budget_crossed = Signal()
# Sent inside the transaction that gave the open months another currency or time zone.
# None of their charges counts as itemised any more.
charges_restated = Signal()
