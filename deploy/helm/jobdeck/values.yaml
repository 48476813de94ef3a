image:
  repository: ""  # yours, built from deploy/Dockerfile
  tag: ""  # default: the chart's appVersion
  pullSecrets: []  # their names

# Where people reach the portal, such as https://jobs.example.com.
publicUrl: ""
# Ray's dashboard, JupyterLab and other ports of jobs get host names under this domain, such as jobs-apps.example.net.
# Point *.DOMAIN at the ingress. Blank: people use `jobdeck port-forward` instead.
appsDomain: ""

# A Secret in the release's namespace, whose keys become environment variables. It needs JOBDECK_DATABASE_URL,
# JOBDECK_REDIS_URL, JOBDECK_SECRET_KEY and JOBDECK_ADMIN_PASSWORD. With JOBDECK_S3_URL, files are kept in S3 and not
# in the database.
secret: jobdeck
# Any other setting of docs/reference/settings.md.
env: {}

ingress:
  enabled: true
  className: ""
  tlsSecret: ""
  appsTlsSecret: ""  # with a certificate for *.appsDomain
  # For ingress-nginx: an upload is up to 1,200 MiB as it is sent, and is answered once it is stored. Without
  # buffering, the portal can refuse a stranger's request before ingress-nginx has taken all of it.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: 1200m
    nginx.ingress.kubernetes.io/proxy-read-timeout: "600"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"

web:
  replicas: 2
  resources: {requests: {cpu: 250m, memory: 384Mi}, limits: {memory: 1Gi}}
sockets:  # web processes for /ws/ alone, so that pages do not wait for log viewers. With 0, or no Ingress, web serves it.
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
worker:
  replicas: 2
  resources: {requests: {cpu: 250m, memory: 384Mi}, limits: {memory: 2Gi}}
beat:
  resources: {requests: {cpu: 10m, memory: 192Mi}, limits: {memory: 512Mi}}
watcher:  # it needs about 150Mi, and 70Mi more for every 1,000 running containers
  resources: {requests: {cpu: 250m, memory: 384Mi}, limits: {memory: 2Gi}}
hooks:
  resources: {requests: {cpu: 50m, memory: 256Mi}, limits: {memory: 1Gi}}
nodeSelector: {}
tolerations: []
# For the kubeconfigs of other clusters, in every pod of the portal.
volumes: []
volumeMounts: []
# For a cloud's workload identity, which S3 or a kubeconfig's credential plugin may use.
serviceAccountAnnotations: {}
podLabels: {}

jobs:
  # The portal may run jobs in these, and nowhere else. The first is for queues that name none.
  namespaces: [jobdeck-jobs]
  # With Pod Security `baseline`, and a NetworkPolicy that keeps other namespaces out. Uninstalling leaves them.
  createNamespaces: true
  # The API server asks Ray heads for their status on port 8265, which wants the job's token. kube-system,
  # where its tunnels end, and these addresses reach that port. Give them if Ray jobs show no status.
  apiServerCidrs: []
  # KubeRay's operator reaches that port too, from this namespace. Blank: from any that is not for jobs.
  kuberayNamespace: ""
  # Other kinds of manifest, such as {group: jobset.x-k8s.io, resource: jobsets}.
  kinds: []
  admission: jobdeck  # or kueue
  impersonation: false
  # To measure use without metrics-server. This also opens the kubelets' other routes to the portal.
  readKubelets: false

# A ServiceMonitor, alert rules and a Grafana dashboard, for the Prometheus operator. The Secret then also needs
# JOBDECK_METRICS_TOKEN.
monitoring:
  enabled: false
  labels: {}
