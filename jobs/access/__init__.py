"""Getting inside a running job. Everything travels through the API server, so no pod has an open port for it.

- `entering` says who may, and into which pod. Everything else here starts there.
- `sockets` carries a command or a port to the browser and the command line, with `flow_control`.
- `apps` lists a job's web pages, `app_sessions` signs a browser in to one, and `app_proxy` serves it by `pod_http`.
- `processes` reads what runs in a pod, and `stacks` asks its Python processes what they are doing.
"""
