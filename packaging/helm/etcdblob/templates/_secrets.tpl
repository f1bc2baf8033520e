{{/*
Settles every Secret that the pods use, once for a rendering, in .Values.settled. A key is random,
so the Secret and the checksums of it must come from the same evaluation.

  names      the Secret for each use: "client", "serve", "users", "etcd-ROLE"
  made       the Secrets that the chart renders
  requested  the Certificates that it asks cert-manager for
  sums       for each Secret, the checksums "ca", "certificate" and "all"
  late       what to remember of Secrets that appeared after the pods were made
*/}}
{{- define "etcdblob.settle" -}}
{{- if not .Values.settled -}}
  {{- $s := dict "names" dict "made" dict "requested" dict "sums" dict "late" dict -}}
  {{- $_ := set .Values "settled" $s -}}
  {{- $name := include "etcdblob.name" . -}}
  {{- $external := .Values.etcd.external -}}

  {{- if and $external.endpoints (not .Values.tls.clientSecret) -}}
    {{- fail "etcd.external.endpoints needs tls.clientSecret: a Secret with that etcd's ca.crt, and a client's tls.crt and tls.key" -}}
  {{- end -}}
  {{- if ne (empty $external.user) (empty $external.passwordSecret) -}}
    {{- fail "give both etcd.external.user and etcd.external.passwordSecret, or neither" -}}
  {{- end -}}
  {{- if and .Values.tls.caSecret .Values.tls.certManager.issuerRef -}}
    {{- fail "give tls.caSecret or tls.certManager.issuerRef, not both" -}}
  {{- end -}}

  {{- include "etcdblob.certificate" (list . "client" .Values.tls.clientSecret list) -}}
  {{- range $key, $role := include "etcdblob.roles" . | fromYaml -}}
    {{- if not $role.external -}}
      {{- if and $.Values.tls.clientSecret (not (or $role.tlsSecret $.Values.tls.caSecret $.Values.tls.certManager.issuerRef)) -}}
        {{- fail (printf "a CA that the chart makes would not trust tls.clientSecret: also give etcd.roles.%s.tlsSecret or tls.caSecret" $key) -}}
      {{- end -}}
      {{- if and $role.tlsSecret (not (or $.Values.tls.clientSecret $.Values.tls.caSecret $.Values.tls.certManager.issuerRef)) -}}
        {{- fail (printf "etcd.roles.%s.tlsSecret would not trust a CA that the chart makes: also give tls.clientSecret or tls.caSecret" $key) -}}
      {{- end -}}
      {{- include "etcdblob.certificate" (list $ (print "etcd-" $key) $role.tlsSecret (concat $role.hosts (list $role.domain "localhost"))) -}}
    {{- end -}}
  {{- end -}}

  {{- if .Values.serve.enabled -}}
    {{- $service := printf "%s-serve.%s" $name .Release.Namespace -}}
    {{- $hosts := list (print $name "-serve") $service (print $service ".svc") (print $service ".svc." .Values.clusterDomain) "localhost" -}}
    {{- include "etcdblob.certificate" (list . "serve" .Values.serve.tlsSecret (concat $hosts .Values.serve.hosts)) -}}
    {{- $users := .Values.serve.usersSecret | default (print $name "-users") -}}
    {{- $_ := set $s.names "users" $users -}}
    {{- if not .Values.serve.usersSecret -}}
      {{- $password := randAlphaNum 32 -}}
      {{- $data := dict "password" (b64enc $password) "users" (printf "terraform:%s\n" $password | b64enc) -}}
      {{- $data = (lookup "v1" "Secret" .Release.Namespace $users).data | default $data -}}
      {{- $_ := set $s.made $users (dict "component" "serve" "type" "Opaque" "data" $data) -}}
    {{- end -}}
  {{- end -}}

  {{- range concat (values $s.names) .Values.extraSecrets (list .Values.backup.secret $external.passwordSecret) | compact | uniq -}}
    {{- include "etcdblob.sum" (list $ .) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
(list $ SECRET). Pods that waited for a Secret of cert-manager's start with the first content
that it has. So that content keeps the checksum that stood for its absence, and rolls nothing.
*/}}
{{- define "etcdblob.sum" -}}
{{- $ := first . }}{{ $secret := last . }}{{ $s := $.Values.settled -}}
{{- $data := (get $s.made $secret | default (lookup "v1" "Secret" $.Release.Namespace $secret)).data | default dict -}}
{{- $late := (lookup "v1" "ConfigMap" $.Release.Namespace (print (include "etcdblob.name" $) "-checksums")).data | default dict -}}
{{- $sums := dict -}}
{{- range $part, $content := dict "ca" (pick $data "ca.crt") "certificate" (pick $data "tls.crt" "tls.key") "all" $data -}}
  {{- $key := printf "%s.%s" $secret $part -}}
  {{- $sum := toJson $content | sha256sum -}}
  {{- $first := get $late $key -}}
  {{- if not (hasKey $s.requested $secret) -}}
  {{- else if not $data -}}
    {{- $_ := set $s.late $key ($first | default "awaited") -}}
  {{- else if has $first (list "awaited" $sum) -}}
    {{- $_ := set $s.late $key $sum -}}
  {{- end -}}
  {{- $_ := set $sums $part (ternary (sha256sum $secret) $sum (hasKey $s.late $key)) -}}
{{- end -}}
{{- $_ := set $s.sums $secret $sums -}}
{{- end -}}

{{/* (list $ USE PART): a checksum of the Secret for that use. */}}
{{- define "etcdblob.checksum" -}}
{{- $s := (first .).Values.settled -}}
{{- index $s.sums (get $s.names (index . 1)) (last .) | quote -}}
{{- end -}}
