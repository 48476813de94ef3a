"""An attempt's life, in the order of its steps:

1. `admission` applies the engine's decisions. Before that, `dependencies`, `image_builds` and `reroute` update what
   waits. Where Kueue admits, `kueue_handover` sends the job there and `kueue_workloads` follows it.
2. `launching` creates its objects, and `upload_transfer` sends its code and inputs. `refusals` acts on what is turned
   away.
3. `pod_sync` records its pods, with `missing_pods` and `lost_nodes` for those that give no news. `ray_sync` asks Ray.
4. `attempt_status` says how it stands, and `outcomes` whether it is over. `finished_pods` gives quota back meanwhile,
   and `stall_checks` notices that it hangs.
5. For a Ray job that grows and shrinks, `autoscaling` acts on `ray_reports`. It asks for workers through
   `worker_claims`, and `worker_pods` creates and removes them.
6. `stopping` ends its pods, and `root_cause` looks at a failure again once the logs are stored.
   `output_transfer` collects what they leave. `retries` says whether the job runs again.

`watcher` and `polling` notice what changes, and `reconcile` runs the step that is due.
Only `transitions` and `bulk_transitions` change the states of jobs and attempts.
"""
