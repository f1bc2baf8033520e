{{- range $key, $_ := include "etcdblob.roles" . | fromYaml }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "etcdblob.metadata" (list $ (print "client-" $key)) | nindent 2 }}
data:
  config: |
    {{- include "etcdblob.client.config" (list $ $key) | nindent 4 }}
{{- end }}
