{{- $name := printf "%s-%s" .Release.Namespace .Release.Name }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" .Release.Name "namespace" .Release.Namespace) }}
{{- if has .Release.Namespace .Values.jobs.namespaces }}
{{- fail "Jobs cannot run in the portal's own namespace, which holds its Secret." }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
  {{- if .Values.jobs.readKubelets }}
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
  {{- end }}
  {{- if eq .Values.jobs.admission "kueue" }}
  - {apiGroups: [kueue.x-k8s.io], resources: [cohorts, clusterqueues, localqueues, resourceflavors, workloadpriorityclasses], verbs: [list]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list, watch]}
  {{- end }}
  {{- if .Values.jobs.impersonation }}
  - {apiGroups: [""], resources: [users, groups], verbs: [impersonate]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ toJson $subjects }}
---
# It holds only where it is bound below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}-jobs}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, delete, list, watch]}
  - {apiGroups: [""], resources: [services, configmaps, secrets, persistentvolumeclaims], verbs: [create, get, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log, pods/proxy], verbs: [get]}
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  {{- range .Values.jobs.kinds }}
  - {apiGroups: [{{ .group | quote }}], resources: [{{ .resource | quote }}], verbs: [create, get, delete, list, watch]}
  {{- end }}
{{- range .Values.jobs.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ . | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-jobs}
subjects: {{ toJson $subjects }}
{{- end }}
