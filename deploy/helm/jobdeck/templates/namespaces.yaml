{{- if .Values.jobs.createNamespaces }}
{{- range .Values.jobs.namespaces }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ . | quote }}
  labels: {pod-security.kubernetes.io/enforce: baseline}
  annotations: {helm.sh/resource-policy: keep}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: keep-others-out
  namespace: {{ . | quote }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {}}]
    - ports: [{port: 8265}]
      from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
        {{- range $.Values.jobs.apiServerCidrs }}
        - ipBlock: {cidr: {{ . | quote }}}
        {{- end }}
{{- end }}
{{- end }}
