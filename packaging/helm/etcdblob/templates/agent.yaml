{{- include "etcdblob.settle" . }}
{{- $agent := .Values.agent }}
{{- range $key, $_ := include "etcdblob.roles" . | fromYaml }}
{{- $component := list $ (print "agent-" $key) }}
{{- $client := list $ $key }}
{{- $backup := and (eq $key "main") $.Values.backup.secret }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "etcdblob.metadata" $component | nindent 2 }}
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "etcdblob.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "etcdblob.selector" $component | nindent 8 }}
      annotations:
        {{- include "etcdblob.client.checksums" $client | nindent 8 }}
        {{- if $backup }}
        checksum/backup: {{ index $.Values.settled.sums $backup "all" | quote }}
        {{- end }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "8734"
    spec:
      {{- include "etcdblob.pod" (concat $component (list $agent "")) | nindent 6 }}
      containers:
        - name: agent
          {{- include "etcdblob.container" (list $ "" $agent.resources) | nindent 10 }}
          {{- if $backup }}
          command: [with-s3]
          {{- end }}
          args:
            - agent
            - --metrics=:8734
            {{- if $backup }}
            - --backup-interval={{ $.Values.backup.interval }}
            - --backup-retention={{ $.Values.backup.retention }}
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: XDG_CONFIG_HOME, value: /etc}
          ports:
            - {name: metrics, containerPort: 8734}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 30
          volumeMounts:
            {{- include "etcdblob.client.mounts" $client | nindent 12 }}
            {{- if $backup }}
            - {name: backup, mountPath: /run/secrets/backup, readOnly: true}
            {{- end }}
      volumes:
        {{- include "etcdblob.client.volumes" $client | nindent 8 }}
        {{- if $backup }}
        {{- include "etcdblob.secretVolume" (list "backup" $backup) | nindent 8 }}
        {{- end }}
{{- end }}
