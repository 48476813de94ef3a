"""The reasons that Jobdeck gives a pod, beside those that Kubernetes gives it."""

AWAITING_UPLOAD = "ReceivingFiles"  # it cannot start before `Backend.send_upload`
COPYING_CHECKPOINT = "CopyingCheckpoint"
TOLD_TO_STOP = "Stopped"  # by `Backend.stop`

# The job's own fault.
UNPACK_FAILED = "UnpackFailed"
DISK_FULL = "DiskLimitExceeded"
KILLED = "Killed"  # by SIGKILL, and not for memory
COLLECTED = "Collected"  # it was removed before its end was seen, and only its Job remembers that
INIT = "Init:"  # before the reason of an init container, as kubectl shows it

# The platform's.
GONE = "Gone"  # deleted before its end
DRAINED = "Drained"
PREEMPTED = "Preempted"
NODE_SHUTDOWN = "NodeShutdown"
NODE_RESTARTED = "NodeRestarted"
NODE_LOST = "NodeLost"
DISRUPTED = "Disrupted"  # its Job remembers no more than that
SIGNALLED = "Signalled"  # by a SIGTERM that Kubernetes knows nothing of
ANNOUNCED = (DRAINED, PREEMPTED, NODE_SHUTDOWN, DISRUPTED)  # no job brings these on itself again and again
