{{- if .Values.monitoring.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "jobdeck.labels" . | nindent 6 }}
  endpoints:
    - port: http
      interval: 30s
      authorization: {credentials: {name: {{ .Values.secret | quote }}, key: JOBDECK_METRICS_TOKEN}}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.monitoring.labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  labels: {grafana_dashboard: "1"}
data:
  jobdeck.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
