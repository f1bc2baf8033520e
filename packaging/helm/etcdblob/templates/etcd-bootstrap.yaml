{{- range $key, $role := include "etcdblob.roles" . | fromYaml }}
{{- if not $role.external }}
{{- $component := list $ (print "etcd-" $key) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "etcdblob.namedMetadata" (append $component (print $role.name "-bootstrap")) | nindent 2 }}
data:
  {{- include "etcdblob.etcd.bootstrap" (list $ $role) | nindent 2 }}
---
# Each member writes here that it took part in founding the cluster. It is kept as the volumes are.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "etcdblob.namedMetadata" (append $component (print $role.name "-founders")) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    etcdblob/epoch: {{ include "etcdblob.etcd.epoch" (list $ $role) | quote }}
    etcdblob/members: {{ $role.members | quote }}
{{- /* An upgrade that replaces objects would otherwise empty it. */}}
{{- with (lookup "v1" "ConfigMap" $.Release.Namespace (print $role.name "-founders")).data }}
data: {{ toJson . }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "etcdblob.metadata" $component | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "etcdblob.metadata" $component | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $role.name }}-founders]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "etcdblob.metadata" $component | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $role.name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
