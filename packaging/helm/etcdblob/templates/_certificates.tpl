{{/* Certificates for "etcdblob.settle". Templates cannot parse one, so annotations hold its facts. */}}

{{/* (list $ USE SUPPLIED-SECRET HOSTS) */}}
{{- define "etcdblob.certificate" -}}
{{- $ := first . }}{{ $use := index . 1 }}{{ $supplied := index . 2 -}}
{{- $s := $.Values.settled -}}
{{- $secret := $supplied | default (printf "%s-%s-tls" (include "etcdblob.name" $) $use) -}}
{{- $_ := set $s.names $use $secret -}}
{{- $request := dict "component" $use "addresses" list "hosts" list -}}
{{- range last . -}}
  {{- $kind := ternary "addresses" "hosts" (regexMatch "^[0-9.]+$|:" .) -}}
  {{- $_ := set $request $kind (append (get $request $kind) .) -}}
{{- end -}}
{{- if $supplied -}}
{{- else if $.Values.tls.certManager.issuerRef -}}
  {{- $_ := set $s.requested $secret $request -}}
{{- else -}}
  {{- include "etcdblob.sign" (list $ $secret $request) -}}
{{- end -}}
{{- end -}}

{{/* Loads, renews or makes the CA, as .Values.settled.ca. */}}
{{- define "etcdblob.ca" -}}
{{- $s := .Values.settled -}}
{{- $secret := .Values.tls.caSecret | default (print (include "etcdblob.name" .) "-ca") -}}
{{- $old := lookup "v1" "Secret" .Release.Namespace $secret -}}
{{- $data := pick ($old.data | default dict) "tls.crt" "tls.key" -}}
{{- if .Values.tls.caSecret -}}
  {{- if ne (len $data) 2 -}}
    {{- fail (printf "tls.caSecret: found no Secret %s with tls.crt and tls.key in the namespace %s; make it first" $secret .Release.Namespace) -}}
  {{- end -}}
{{- else -}}
  {{- $now := now | unixEpoch | int64 -}}
  {{- $expires := dig "metadata" "annotations" "etcdblob/expires" "0" $old | int64 -}}
  {{/* It must outlast what it signs. Its key stays, so the old certificate remains as good. */}}
  {{- if lt $expires (add $now (mul .Values.tls.days 86400)) -}}
    {{- $days := max 3650 (mul .Values.tls.days 2) | int -}}
    {{- $key := get $data "tls.key" | b64dec | default (genPrivateKey "ecdsa") -}}
    {{- $ca := genCAWithKey $secret $days $key -}}
    {{- $data = dict "tls.crt" (b64enc $ca.Cert) "tls.key" (b64enc $key) -}}
    {{- $expires = add $now (mul $days 86400) -}}
  {{- end -}}
  {{- $_ := set $s.made $secret (dict "component" "ca" "type" "kubernetes.io/tls" "data" $data "annotations" (dict "etcdblob/expires" (toString $expires))) -}}
{{- end -}}
{{- $_ := set $s "ca" (buildCustomCert (get $data "tls.crt") (get $data "tls.key")) -}}
{{- end -}}

{{/* (list $ SECRET REQUEST): keeps the certificate that is there, unless a new one is due. */}}
{{- define "etcdblob.sign" -}}
{{- $ := first . }}{{ $secret := index . 1 }}{{ $request := last . -}}
{{- $s := $.Values.settled }}{{ $tls := $.Values.tls -}}
{{- if not $s.ca }}{{ include "etcdblob.ca" $ }}{{ end -}}
{{- $trusted := list $s.ca.Cert $tls.alsoTrust | join "\n" | replace "\r" "" | trim | printf "%s\n" -}}
{{- $old := lookup "v1" "Secret" $.Release.Namespace $secret -}}
{{- $was := dig "metadata" "annotations" dict $old -}}
{{- $data := pick ($old.data | default dict) "ca.crt" "tls.crt" "tls.key" -}}

{{- $signer := sha256sum $s.ca.Key -}}
{{- if not (has (get $was "etcdblob/signer") (list "" $signer)) -}}
  {{- $before := get $data "ca.crt" | b64dec | nospace -}}
  {{- if not (and (contains (nospace $s.ca.Cert) $before) (contains (regexFind "-----BEGIN[^-]*-----[^-]*" $before) (nospace $trusted))) -}}
    {{- fail "the CA has changed, and old and new pods would refuse each other. Upgrade first with the old CA and the new one in tls.alsoTrust, then with the new CA and the old one there. If the old key is lost, delete the release's -tls Secrets, upgrade, and delete all its pods" -}}
  {{- end -}}
{{- end -}}

{{- $now := now | unixEpoch | int64 }}{{ $life := mul $tls.days 86400 -}}
{{- $inputs := list $request $life (toString $tls.renewal) $signer | toJson | sha256sum -}}
{{- $expires := get $was "etcdblob/expires" | int64 -}}
{{- if or (ne $inputs (get $was "etcdblob/inputs")) (lt $expires (add $now (div $life 4))) -}}
  {{- $pair := genSignedCertWithKey $secret $request.addresses $request.hosts (int $tls.days) $s.ca (genPrivateKey "ecdsa") -}}
  {{- $data = dict "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) -}}
  {{- $expires = add $now $life -}}
{{- end -}}
{{- $_ := set $data "ca.crt" (b64enc $trusted) -}}
{{- $facts := dict "etcdblob/expires" (toString $expires) "etcdblob/inputs" $inputs "etcdblob/signer" $signer -}}
{{- $_ := set $s.made $secret (dict "component" $request.component "type" "kubernetes.io/tls" "data" $data "annotations" $facts) -}}
{{- end -}}
