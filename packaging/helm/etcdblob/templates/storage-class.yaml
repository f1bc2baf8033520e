{{- $class := .Values.storageClass }}
{{- if $class.create }}
{{- $name := include "etcdblob.storageClass" . }}
{{- $provisioner := required "storageClass.create needs storageClass.provisioner" $class.provisioner }}
{{- $old := lookup "storage.k8s.io/v1" "StorageClass" "" $name }}
{{- if and $old (or (ne $old.provisioner $provisioner) (ne $old.reclaimPolicy $class.reclaimPolicy) (not (deepEqual ($old.parameters | default dict) ($class.parameters | default dict)))) }}
{{- fail (printf "the StorageClass %s exists with another provisioner, reclaim policy or parameters: choose another storageClass.name, or use it as it is without storageClass.create" $name) }}
{{- end }}
{{- /* Helm lets one release own an object. The others that share the class leave it out. */}}
{{- $owner := dig "metadata" "annotations" dict $old }}
{{- if or (not $old) (and (eq (get $owner "meta.helm.sh/release-name") .Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace)) }}
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ quote $name }}
  annotations:
    helm.sh/resource-policy: keep
provisioner: {{ quote $provisioner }}
{{- with $class.parameters }}
parameters: {{- toYaml . | nindent 2 }}
{{- end }}
reclaimPolicy: {{ $class.reclaimPolicy }}
allowVolumeExpansion: true
volumeBindingMode: WaitForFirstConsumer
{{- end }}
{{- end }}
