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
  {{- with .Values.ingress.tlsSecret }}
  tls: [{hosts: [{{ $host | quote }}], secretName: {{ . | quote }}}]
  {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: {{ .Release.Name }}, port: {name: http}}}}]
{{- end }}
