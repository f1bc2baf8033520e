{{- include "etcdblob.settle" . }}
{{- range $name, $secret := .Values.settled.made }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "etcdblob.namedMetadata" (list $ $secret.component $name) | nindent 2 }}
  {{- with $secret.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
type: {{ $secret.type }}
data: {{- toYaml $secret.data | nindent 2 }}
{{- end }}
{{- range $name, $request := .Values.settled.requested }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "etcdblob.namedMetadata" (list $ $request.component $name) | nindent 2 }}
spec:
  secretName: {{ $name }}
  issuerRef: {{- toYaml $.Values.tls.certManager.issuerRef | nindent 4 }}
  commonName: {{ $name }}
  duration: {{ mul $.Values.tls.days 24 }}h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  usages:
    - digital signature
    {{- if $request.hosts }}
    - server auth
    {{- end }}
    {{- if ne $request.component "serve" }}
    - client auth
    {{- end }}
  {{- with $request.hosts }}
  dnsNames: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $request.addresses }}
  ipAddresses: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- with .Values.settled.late }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "etcdblob.metadata" (list $ "checksums") | nindent 2 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
