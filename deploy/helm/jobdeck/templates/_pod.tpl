{{- define "jobdeck.labels" -}}
app.kubernetes.io/name: jobdeck
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "jobdeck.host" -}}
{{ regexReplaceAll ":[0-9]+$" (urlParse (required "Set publicUrl." .Values.publicUrl)).host "" }}
{{- end }}

{{/* Only an Ingress can send /ws/ elsewhere. With --reuse-values, the values may have no `sockets` at all. */}}
{{- define "jobdeck.hasSockets" -}}
{{ if and .Values.ingress.enabled (.Values.sockets).replicas }}true{{ end }}
{{- end }}

{{/* Takes root, command, resources, callsCluster, and optionally more fields of the container.
     The pods that call the cluster are also those that use the file store, so they have the identity for S3. */}}
{{- define "jobdeck.pod" -}}
{{- $values := .root.Values -}}
{{- if .callsCluster }}
serviceAccountName: {{ .root.Release.Name }}
{{- else }}
automountServiceAccountToken: false
{{- end }}
enableServiceLinks: false
securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
imagePullSecrets: [{{ range $values.image.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
volumes: {{ append $values.volumes (dict "name" "tmp" "emptyDir" dict) | toJson }}
containers:
  - name: jobdeck
    image: {{ required "Set image.repository." $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}
    command: {{ toJson .command }}
    envFrom: [{secretRef: {name: {{ $values.secret | quote }}}}]
    env:
      {{- $usual := dict "HOME" "/tmp" "JOBDECK_DATA_DIR" "/tmp/jobdeck" "JOBDECK_ALIVE_FILE" "/tmp/alive" "JOBDECK_LOG_FORMAT" "json" "JOBDECK_PUBLIC_URL" $values.publicUrl "JOBDECK_APPS_DOMAIN" $values.appsDomain }}
      {{- range $name, $value := mergeOverwrite $usual $values.env }}
      - {name: {{ $name }}, value: {{ kindIs "float64" $value | ternary (toJson $value) $value | quote }}}
      {{- end }}
    resources: {{ toJson .resources }}
    securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
    volumeMounts: {{ append $values.volumeMounts (dict "name" "tmp" "mountPath" "/tmp") | toJson }}
    {{- with .more }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
