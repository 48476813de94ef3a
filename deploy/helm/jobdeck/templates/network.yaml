{{- $host := include "jobdeck.host" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "jobdeck.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "jobdeck.labels" . | nindent 4 }}
    app.kubernetes.io/component: web
  ports: [{name: http, port: 80, targetPort: http}]
{{- if include "jobdeck.hasSockets" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-sockets
  labels: {{- include "jobdeck.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "jobdeck.labels" . | nindent 4 }}
    app.kubernetes.io/component: sockets
  # The ServiceMonitor scrapes every port named http.
  ports: [{name: http-sockets, port: 80, targetPort: http}]
{{- end }}
{{- if .Values.ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "jobdeck.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . }}
  {{- end }}
  {{- $hosts := list (list $host .Values.ingress.tlsSecret) }}
  {{- with .Values.appsDomain }}
  {{- $hosts = append $hosts (list (print "*." .) $.Values.ingress.appsTlsSecret) }}
  {{- end }}
  {{- $tls := list }}
  {{- range $hosts }}
  {{- if last . }}
  {{- $tls = append $tls (dict "hosts" (list (first .)) "secretName" (last .)) }}
  {{- end }}
  {{- end }}
  {{- with $tls }}
  tls: {{ toJson . }}
  {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ first . | quote }}
      http:
        paths:
          {{- if and (eq (first .) $host) (include "jobdeck.hasSockets" $) }}
          - {path: /ws, pathType: Prefix, backend: {service: {name: {{ $.Release.Name }}-sockets, port: {name: http-sockets}}}}
          {{- end }}
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $.Release.Name }}, port: {name: http}}}}
    {{- end }}
{{- end }}
