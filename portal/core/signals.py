from django.dispatch import Signal

# Sent inside the transaction that changed who is in a group.
group_changed = Signal()

# Sent inside the transaction that disabled `user`, with its `actor`. A receiver returns how many jobs it cancelled.
user_disabled = Signal()
