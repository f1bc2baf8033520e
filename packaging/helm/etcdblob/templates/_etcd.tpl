{{/* (list $ ROLE): the bootstrap ConfigMap's data. prepare-member adds each member's own lines. */}}
{{- define "etcdblob.etcd.bootstrap" -}}
{{- $ := first . }}{{ $role := last . -}}
prepare-member: |
  {{- $.Files.Get "files/prepare-member" | trim | nindent 2 }}
etcd.yaml: |
  data-dir: /var/lib/etcd/data
  initial-cluster-token: {{ $role.domain }}-{{ include "etcdblob.etcd.epoch" . }}
  listen-client-urls: https://0.0.0.0:2379
  listen-peer-urls: https://0.0.0.0:2380
  # Only health and metrics. A kubelet's probe has no certificate to show.
  listen-metrics-urls: http://0.0.0.0:2381
  {{- range list "client" "peer" }}
  {{ . }}-transport-security:
    client-cert-auth: true
    trusted-ca-file: /run/secrets/etcd/ca.crt
    cert-file: /run/secrets/etcd/tls.crt
    key-file: /run/secrets/etcd/tls.key
  {{- end }}
  enable-grpc-gateway: false
  quota-backend-bytes: {{ $role.quotaBytes }}
  auto-compaction-mode: periodic
  auto-compaction-retention: {{ $.Values.etcd.compaction }}
  # A write stays in memory until a snapshot covers it, and then for slow followers. The defaults
  # keep 105,000, of up to 1 MiB each. The second key is for etcd 3.5, and the third for later ones.
  snapshot-count: 25
  experimental-snapshot-catch-up-entries: 100
  snapshot-catchup-entries: 100
  max-wals: 2
{{- end -}}

{{/*
(list $ ROLE): which cluster of this name it is. A new one begins only when the last one's
StatefulSet and claims are all gone. Until then, its size must stay.
*/}}
{{- define "etcdblob.etcd.epoch" -}}
{{- $namespace := (first .).Release.Namespace }}{{ $role := last . -}}
{{- $record := dig "metadata" "annotations" dict (lookup "v1" "ConfigMap" $namespace (print $role.name "-founders")) -}}
{{- $epoch := get $record "etcdblob/epoch" | int -}}
{{- with get $record "etcdblob/members" -}}
  {{- $exists := lookup "apps/v1" "StatefulSet" $namespace $role.name -}}
  {{- range until (int .) -}}
    {{- $claim := lookup "v1" "PersistentVolumeClaim" $namespace (printf "data-%s-%d" $role.name .) -}}
    {{- if and $claim (not $claim.metadata.deletionTimestamp) }}{{ $exists = true }}{{ end -}}
  {{- end -}}
  {{- if not $exists -}}
    {{- $epoch = add1 $epoch -}}
  {{- else if ne (int .) (int $role.members) -}}
    {{- fail (printf "%s has %s members, and that cannot change: install another release, and restore a backup into it" $role.name .) -}}
  {{- end -}}
{{- end -}}
{{- $epoch -}}
{{- end -}}
