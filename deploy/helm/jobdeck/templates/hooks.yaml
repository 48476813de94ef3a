{{- $bootstrap := list "jobdeck" "manage" "bootstrap" "--in-cluster" "--namespace" (first .Values.jobs.namespaces) "--admission" .Values.jobs.admission }}
{{- $hooks := dict
  "migrate" (dict "when" "pre-install,pre-upgrade" "command" (list "jobdeck" "manage" "migrate") "callsCluster" false)
  "bootstrap" (dict "when" "post-install,post-upgrade" "command" $bootstrap "callsCluster" true) }}
{{- range $name, $hook := $hooks }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {{- include "jobdeck.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $hook.when }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      {{- include "jobdeck.pod" (merge (dict "root" $ "resources" $.Values.hooks.resources) $hook) | nindent 6 }}
{{- end }}
