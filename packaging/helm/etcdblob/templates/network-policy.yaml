{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- range $key, $role := include "etcdblob.roles" . | fromYaml }}
{{- $agent := list $ (print "agent-" $key) }}
{{- $etcd := list $ (print "etcd-" $key) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "etcdblob.metadata" $agent | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "etcdblob.selector" $agent | nindent 6 }}
  policyTypes: [Ingress]
  {{- with $policy.metricsFrom }}
  ingress:
    - ports: [{port: 8734}]
      from: {{- toYaml . | nindent 8 }}
  {{- end }}
{{- if not $role.external }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "etcdblob.metadata" $etcd | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "etcdblob.selector" $etcd | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 2379}, {port: 2380}]
      from:
        - podSelector:
            matchLabels: {{- include "etcdblob.selector" $etcd | nindent 14 }}
    - ports: [{port: 2379}]
      from:
        - podSelector:
            matchLabels: {{- include "etcdblob.selector" $agent | nindent 14 }}
        {{- if eq $key "main" }}
        - podSelector:
            matchLabels: {{- include "etcdblob.selector" (list $ "serve") | nindent 14 }}
        {{- end }}
        - podSelector:
            matchLabels:
              {{ include "etcdblob.name" $ }}-client: "true"
        {{- with $policy.etcdFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with $policy.metricsFrom }}
    - ports: [{port: 2381}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
{{- if .Values.serve.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "etcdblob.metadata" (list . "serve") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "etcdblob.selector" (list . "serve") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8733}]
      {{- with $policy.serveFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
