{{/* At most 40 characters, since a StatefulSet's name can have 52. */}}
{{- define "etcdblob.name" -}}
{{- $name := .Values.fullnameOverride | default .Release.Name | replace "." "-" -}}
{{- if gt (len $name) 40 -}}
{{- printf "%s-%s" (trunc 31 $name) (sha256sum $name | trunc 8) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end -}}

{{/* (list $ COMPONENT) */}}
{{- define "etcdblob.selector" -}}
app.kubernetes.io/name: etcdblob
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* (list $ COMPONENT): the metadata of an object that is named after its component. */}}
{{- define "etcdblob.metadata" -}}
{{- include "etcdblob.namedMetadata" (append . (printf "%s-%s" (include "etcdblob.name" (first .)) (last .))) -}}
{{- end -}}

{{/* (list $ COMPONENT NAME) */}}
{{- define "etcdblob.namedMetadata" -}}
{{- $ := first . -}}
name: {{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "etcdblob.selector" (initial .) | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
{{- end -}}

{{- define "etcdblob.storageClass" -}}
{{- .Values.storageClass.name | default (ternary "etcdblob" "" .Values.storageClass.create) -}}
{{- end -}}

{{/* A size that the schema allows, in bytes. */}}
{{- define "etcdblob.bytes" -}}
{{- $units := dict "M" 1e6 "G" 1e9 "T" 1e12 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- mulf (regexFind "^[0-9.]+" .) (get $units (regexFind "[A-Za-z]+$" .)) | int64 -}}
{{- end -}}

{{/*
The roles in use, as YAML: each one's values and "endpoints". Those that the chart runs also have
"name", "domain", "pods", "hosts", "quotaBytes" and "storageClassName".
*/}}
{{- define "etcdblob.roles" -}}
{{- $etcd := .Values.etcd -}}
{{- $roles := dict -}}
{{- range $key, $values := $etcd.roles -}}
  {{- if and (eq $key "main") $etcd.external.endpoints -}}
    {{- $_ := set $roles $key (dict "external" true "endpoints" $etcd.external.endpoints) -}}
  {{- else if or (eq $key "main") $values.enabled -}}
    {{- $name := printf "%s-etcd-%s" (include "etcdblob.name" $) $key -}}
    {{- $domain := printf "%s.%s.svc.%s" $name $.Release.Namespace $.Values.clusterDomain -}}
    {{- $pods := list }}{{ $hosts := list }}{{ $endpoints := list -}}
    {{- range until (int $values.members) -}}
      {{- $pods = append $pods (printf "%s-%d" $name .) -}}
      {{- $hosts = append $hosts (printf "%s.%s" (last $pods) $domain) -}}
      {{- $endpoints = append $endpoints (printf "https://%s:2379" (last $hosts)) -}}
    {{- end -}}
    {{- $size := include "etcdblob.bytes" $values.size | int64 -}}
    {{- $quota := min (div $size 3) 8589934592 -}}
    {{- with $values.quota | default $etcd.quota -}}
      {{- $quota = include "etcdblob.bytes" . | int64 -}}
      {{- if gt (mul $quota 2) $size -}}
        {{- fail (printf "a quota of %s needs a volume of twice that to defragment, and %s has %s: lower etcd.roles.%s.quota or raise its size" . $key $values.size $key) -}}
      {{- end -}}
    {{- end -}}
    {{- $role := dict "name" $name "domain" $domain "pods" $pods "hosts" $hosts "endpoints" $endpoints "quotaBytes" (toString $quota) -}}
    {{- if eq $key "main" }}{{ $_ := set $role "storageClassName" (include "etcdblob.storageClass" $) }}{{ end -}}
    {{- $_ := set $roles $key (merge $role $values) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $roles -}}
{{- end -}}
