{{- include "etcdblob.settle" . }}
{{- $etcd := .Values.etcd }}
{{- range $key, $role := include "etcdblob.roles" . | fromYaml }}
{{- if not $role.external }}
{{- $component := list $ (print "etcd-" $key) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "etcdblob.metadata" $component | nindent 2 }}
spec:
  clusterIP: None
  # Members must find each other before any is ready.
  publishNotReadyAddresses: true
  selector: {{- include "etcdblob.selector" $component | nindent 4 }}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
    - {name: metrics, port: 2381}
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
kind: StatefulSet
metadata:
  {{- include "etcdblob.metadata" $component | nindent 2 }}
  {{- $volume := printf "%s of class %s" $role.size ($role.storageClassName | default "(default)") }}
  {{- $was := dig "metadata" "annotations" "etcdblob/volume" $volume (lookup "apps/v1" "StatefulSet" $.Release.Namespace $role.name) }}
  {{- if ne $was $volume }}
  {{- fail (printf "%s has volumes of %s, and a StatefulSet cannot change that: enlarge or replace its claims, delete it with --cascade=orphan, and upgrade again" $role.name $was) }}
  {{- end }}
  annotations:
    etcdblob/volume: {{ $volume }}
spec:
  serviceName: {{ $role.name }}
  replicas: {{ $role.members }}
  # None is ready without a majority, so they start together. Updates still go one at a time.
  podManagementPolicy: Parallel
  minReadySeconds: {{ $etcd.minReadySeconds }}
  selector:
    matchLabels: {{- include "etcdblob.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "etcdblob.selector" $component | nindent 8 }}
      annotations:
        checksum/config: {{ include "etcdblob.etcd.bootstrap" (list $ $role) | sha256sum | quote }}
        checksum/ca: {{ include "etcdblob.checksum" (append $component "ca") }}
        checksum/server-certificate: {{ include "etcdblob.checksum" (append $component "certificate") }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "2381"
    spec:
      {{- include "etcdblob.pod" (concat $component (list $etcd $etcd.spread)) | nindent 6 }}
      serviceAccountName: {{ $role.name }}
      initContainers:
        - name: prepare
          {{- include "etcdblob.container" (list $ "" $etcd.resources) | nindent 10 }}
          command: [sh, /etc/etcd/prepare-member]
          env:
            - name: MEMBER
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: PODS, value: {{ join " " $role.pods }}}
            - {name: DOMAIN, value: {{ $role.domain }}}
            - {name: EPOCH, value: {{ include "etcdblob.etcd.epoch" (list $ $role) | quote }}}
            - {name: NAMESPACE, value: {{ $.Release.Namespace | quote }}}
            - {name: RECORD, value: {{ $role.name }}-founders}
            - {name: ETCDCTL_ENDPOINTS, value: {{ join "," $role.endpoints | quote }}}
            - {name: ETCDCTL_CACERT, value: /run/secrets/etcd/ca.crt}
            - {name: ETCDCTL_CERT, value: /run/secrets/etcd/tls.crt}
            - {name: ETCDCTL_KEY, value: /run/secrets/etcd/tls.key}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: tls, mountPath: /run/secrets/etcd, readOnly: true}
            - {name: bootstrap, mountPath: /etc/etcd, readOnly: true}
            - {name: api, mountPath: /run/secrets/api, readOnly: true}
      containers:
        - name: etcd
          {{- include "etcdblob.container" (list $ $etcd.image $etcd.resources) | nindent 10 }}
          command: [etcd, --config-file, /var/lib/etcd/data/member/etcd.yaml]
          env:
            # By default Go lets the heap grow to twice what is in use.
            - {name: GOGC, value: "50"}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          # A full etcd must stay up to be emptied, and a restart cannot bring a quorum back.
          startupProbe:
            httpGet: {path: "/health?exclude=NOSPACE&serializable=true", port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          # Defragmenting blocks reads, and can take minutes.
          livenessProbe:
            httpGet: {path: "/health?exclude=NOSPACE&serializable=true", port: metrics}
            periodSeconds: 30
            timeoutSeconds: 15
            failureThreshold: 10
          readinessProbe:
            httpGet: {path: "/health?exclude=NOSPACE", port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: tls, mountPath: /run/secrets/etcd, readOnly: true}
      volumes:
        {{- include "etcdblob.secretVolume" (list "tls" (get $.Values.settled.names (last $component))) | nindent 8 }}
        - name: bootstrap
          configMap: {name: {{ $role.name }}-bootstrap}
        - name: api
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $role.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $role.size }}}
{{- end }}
{{- end }}
