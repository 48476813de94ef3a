"""Why a job is held up or has failed, in words for someone who does not know Kubernetes. Each rule is pure."""
