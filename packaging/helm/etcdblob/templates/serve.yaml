{{- include "etcdblob.settle" . }}
{{- $serve := .Values.serve }}
{{- if $serve.enabled }}
{{- $component := list . "serve" }}
{{- $client := list . "main" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "etcdblob.metadata" $component | nindent 2 }}
  {{- with $serve.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $serve.service.type }}
  selector: {{- include "etcdblob.selector" $component | nindent 4 }}
  ports:
    - {name: https, port: {{ $serve.service.port }}, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "etcdblob.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "etcdblob.selector" $component | nindent 6 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "etcdblob.metadata" $component | nindent 2 }}
spec:
  replicas: {{ $serve.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels: {{- include "etcdblob.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "etcdblob.selector" $component | nindent 8 }}
      annotations:
        {{- include "etcdblob.client.checksums" $client | nindent 8 }}
        checksum/server-certificate: {{ include "etcdblob.checksum" (list . "serve" "certificate") }}
        checksum/users: {{ include "etcdblob.checksum" (list . "users" "all") }}
        prometheus.io/scrape: "true"
        prometheus.io/scheme: https
        prometheus.io/port: "8733"
    spec:
      {{- include "etcdblob.pod" (list . "serve" $serve "preferred") | nindent 6 }}
      containers:
        - name: serve
          {{- include "etcdblob.container" (list . "" $serve.resources) | nindent 10 }}
          args:
            - serve
            - --listen=:8733
            - --auth-file=/run/secrets/users/users
            - --tls-cert=/run/secrets/serve/tls.crt
            - --tls-key=/run/secrets/serve/tls.key
            {{- range $serve.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: XDG_CONFIG_HOME, value: /etc}
          ports:
            - {name: https, containerPort: 8733}
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 3
            timeoutSeconds: 5
          # Not /healthz: a restart does not bring etcd back.
          livenessProbe:
            httpGet: {path: /metrics, port: https, scheme: HTTPS}
            periodSeconds: 30
            timeoutSeconds: 10
          # The Service goes on sending connections for a moment.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          volumeMounts:
            {{- include "etcdblob.client.mounts" $client | nindent 12 }}
            - {name: serve, mountPath: /run/secrets/serve, readOnly: true}
            - {name: users, mountPath: /run/secrets/users, readOnly: true}
      volumes:
        {{- include "etcdblob.client.volumes" $client | nindent 8 }}
        {{- include "etcdblob.secretVolume" (list "serve" .Values.settled.names.serve) | nindent 8 }}
        {{- include "etcdblob.secretVolume" (list "users" .Values.settled.names.users) | nindent 8 }}
{{- end }}
