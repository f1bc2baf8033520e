{{/* What a pod needs to run etcdblob against a role. Each takes (list $ ROLE). */}}

{{- define "etcdblob.client.config" -}}
{{- $ := first . }}{{ $role := get (include "etcdblob.roles" $ | fromYaml) (last .) -}}
[default]
endpoints = {{ join "," $role.endpoints }}
prefix = "{{ $.Values.prefix }}"
cacert = /run/secrets/etcd/ca.crt
cert = /run/secrets/etcd/tls.crt
key = /run/secrets/etcd/tls.key
{{- if not $role.external }}
quota = {{ $role.quotaBytes }}
private = true
{{- else }}
{{- with $.Values.etcd.quota }}
quota = {{ include "etcdblob.bytes" . }}
{{- end }}
{{- with $.Values.etcd.external.user }}
user = "{{ . }}"
password-file = /run/secrets/etcd-password/password
{{- end }}
{{- end }}
{{- end -}}

{{- define "etcdblob.client.passwordSecret" -}}
{{- $external := (first .).Values.etcd.external -}}
{{- if and (eq (last .) "main") $external.endpoints }}{{ $external.passwordSecret }}{{ end -}}
{{- end -}}

{{- define "etcdblob.client.checksums" -}}
{{- $ := first . }}{{ $sums := $.Values.settled.sums -}}
checksum/config: {{ include "etcdblob.client.config" . | sha256sum | quote }}
checksum/ca: {{ include "etcdblob.checksum" (list $ "client" "ca") }}
checksum/client-certificate: {{ include "etcdblob.checksum" (list $ "client" "certificate") }}
{{- with include "etcdblob.client.passwordSecret" . }}
checksum/etcd-password: {{ index $sums . "all" | quote }}
{{- end }}
{{- range $index, $secret := $.Values.extraSecrets }}
checksum/extra-{{ $index }}: {{ index $sums $secret "all" | quote }}
{{- end }}
{{- end -}}

{{- define "etcdblob.client.mounts" -}}
- {name: config, mountPath: /etc/etcdblob, readOnly: true}
- {name: etcd, mountPath: /run/secrets/etcd, readOnly: true}
- {name: tmp, mountPath: /tmp}
{{- if include "etcdblob.client.passwordSecret" . }}
- {name: etcd-password, mountPath: /run/secrets/etcd-password, readOnly: true}
{{- end }}
{{- range $index, $secret := (first .).Values.extraSecrets }}
- {name: extra-{{ $index }}, mountPath: /run/secrets/extra/{{ $secret }}, readOnly: true}
{{- end }}
{{- end -}}

{{- define "etcdblob.client.volumes" -}}
{{- $ := first . -}}
- name: config
  configMap: {name: {{ include "etcdblob.name" $ }}-client-{{ last . }}}
- name: tmp
  emptyDir: {}
{{ include "etcdblob.secretVolume" (list "etcd" $.Values.settled.names.client) }}
{{- with include "etcdblob.client.passwordSecret" . }}
{{ include "etcdblob.secretVolume" (list "etcd-password" .) }}
{{- end }}
{{- range $index, $secret := $.Values.extraSecrets }}
{{ include "etcdblob.secretVolume" (list (print "extra-" $index) $secret) }}
{{- end }}
{{- end -}}
