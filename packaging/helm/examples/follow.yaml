# A pod that keeps the bundle certs/web in /run/tls, with no FUSE and no privilege. It is for a
# release named etcdblob in the same namespace. Put your own image in the three places.
apiVersion: v1
kind: Pod
metadata:
  name: follow
  labels:
    etcdblob-client: "true" # admits it to etcd
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532 # one user, since the files keep their stored modes
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    # The app does not start until the files are there.
    - name: get
      image: registry.example.com/etcdblob:0.1.0
      args: [get, -r, certs/web, /run/tls]
      env: &env
        - {name: XDG_CONFIG_HOME, value: /etc}
      volumeMounts: &mounts
        - {name: files, mountPath: /run/tls}
        - {name: config, mountPath: /etc/etcdblob, readOnly: true}
        - {name: etcd, mountPath: /run/secrets/etcd, readOnly: true}
      securityContext: &restricted
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
    - name: follow
      restartPolicy: Always # makes it a sidecar
      image: registry.example.com/etcdblob:0.1.0
      args: [get, -r, certs/web, /run/tls, --follow]
      env: *env
      volumeMounts: *mounts
      securityContext: *restricted
  containers:
    # It gets the files, and not the certificate that opens etcd.
    - name: app
      image: registry.example.com/etcdblob:0.1.0
      command: [sh, -c, 'trap exit TERM; while cat /run/tls/tls.crt; do sleep 1; done']
      volumeMounts:
        - {name: files, mountPath: /run/tls, readOnly: true}
      securityContext: *restricted
  volumes:
    - name: files
      emptyDir: {medium: Memory}
    - name: config
      configMap: {name: etcdblob-client-main}
    - name: etcd
      secret: {secretName: etcdblob-client-tls, defaultMode: 288} # 0440
