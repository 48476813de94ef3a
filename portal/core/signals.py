from django.dispatch import Signal

# Sent inside the transaction that changed who is in a group.
group_changed = Signal()
