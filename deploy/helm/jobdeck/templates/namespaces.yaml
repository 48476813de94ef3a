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
        # KubeRay submits a RayJob to its head. A job could give its own pods this label, so their namespaces are out.
        - podSelector: {matchLabels: {app.kubernetes.io/component: kuberay-operator}}
          namespaceSelector:
            matchExpressions:
              {{- with $.Values.jobs.kuberayNamespace }}
              - {key: kubernetes.io/metadata.name, operator: In, values: [{{ . | quote }}]}
              {{- else }}
              - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson $.Values.jobs.namespaces }}}
              {{- end }}
        {{- range $.Values.jobs.apiServerCidrs }}
        - ipBlock: {cidr: {{ . | quote }}}
        {{- end }}
{{- end }}
{{- end }}
