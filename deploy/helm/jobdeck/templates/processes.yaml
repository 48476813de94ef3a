{{- $probes := fromYaml `
ports: [{name: http, containerPort: 8000}]
startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 90}
livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10, failureThreshold: 6}
# Without Redis pages are slower to change, but they work.
readinessProbe: {httpGet: {path: "/readyz?only=database", port: http}, timeoutSeconds: 5, periodSeconds: 5}
` }}
{{- $isFresh := dict "command" (list "python3" "-Sc" "import os, time; assert time.time() - os.stat('/tmp/alive').st_mtime < 120") }}
{{- $withoutPort := dict
  "startupProbe" (dict "exec" $isFresh "periodSeconds" 3 "timeoutSeconds" 10 "failureThreshold" 60)
  "livenessProbe" (dict "exec" $isFresh "periodSeconds" 60 "timeoutSeconds" 10) }}
{{- /* An empty host is every address, of IPv4 and of IPv6, whichever there are. */}}
{{- $commands := dict
  "web" (list "uvicorn" "portal.asgi:application" "--host=" "--no-access-log" "--timeout-graceful-shutdown" "10")
  "worker" (list "celery" "-A" "portal.celery" "worker")
  "beat" (list "celery" "-A" "portal.celery" "beat")
  "watcher" (list "jobdeck" "manage" "watch") }}
{{- if include "jobdeck.hasSockets" . }}
{{- $_ := set $commands "sockets" $commands.web }}
{{- end }}
{{- range $name, $command := $commands }}
{{- $own := get $.Values $name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {{- include "jobdeck.labels" $ | nindent 4 }}
spec:
  replicas: {{ hasKey $own "replicas" | ternary $own.replicas 1 }}
  {{- if eq $name "beat" }}
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "jobdeck.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $name }}
  template:
    metadata:
      labels:
        {{- include "jobdeck.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $name }}
        {{- range $key, $value := $.Values.podLabels }}
        {{ $key | quote }}: {{ $value | quote }}
        {{- end }}
    spec:
      {{- $more := has $name (list "web" "sockets") | ternary $probes $withoutPort }}
      {{- include "jobdeck.pod" (dict "root" $ "command" $command "resources" $own.resources "callsCluster" (ne $name "beat") "more" $more) | nindent 6 }}
{{- end }}
