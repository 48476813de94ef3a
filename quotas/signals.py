from django.dispatch import Signal

# Sent inside the transaction that changed a limit or a cluster: waiting claims may fit now.
room_changed = Signal()
