{{- define "etcdblob.image" -}}
{{- $repository := required "set image.repository to where you pushed the image of scripts/build-image" .Values.image.repository -}}
{{- printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) -}}
{{- end -}}

{{/* (list $ COMPONENT VALUES SPREAD): what every pod's spec has. */}}
{{- define "etcdblob.pod" -}}
{{- $ := first . }}{{ $values := index . 2 }}{{ $selector := include "etcdblob.selector" (slice . 0 2) -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  fsGroupChangePolicy: OnRootMismatch
  {{- with omit $.Values.podSecurityContext "runAsNonRoot" "seccompProfile" "fsGroupChangePolicy" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- if last . }}
affinity:
  podAntiAffinity:
    {{- if eq (last .) "required" }}
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels: {{- $selector | nindent 12 }}
    {{- end }}
    preferredDuringSchedulingIgnoredDuringExecution:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - weight: 100
        podAffinityTerm:
          topologyKey: {{ . }}
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      {{- end }}
{{- end }}
{{- end -}}

{{/* (list $ IMAGE RESOURCES): what every container has. An empty IMAGE is etcdblob's. */}}
{{- define "etcdblob.container" -}}
{{- $ := first . -}}
image: {{ index . 1 | default (include "etcdblob.image" $) | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
resources: {{- last . | default dict | toYaml | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* (list VOLUME SECRET) */}}
{{- define "etcdblob.secretVolume" -}}
- name: {{ first . }}
  secret: {secretName: {{ last . | quote }}, defaultMode: 288} # 0440
{{- end -}}
