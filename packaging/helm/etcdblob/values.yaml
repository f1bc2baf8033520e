# The start of every object's name. By default it is the release's name.
fullnameOverride: ""
clusterDomain: cluster.local

# What scripts/build-image made, where the nodes can pull it.
image:
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# For every pod. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

# The class of main's volumes.
storageClass:
  # By default the cluster's default class, or "etcdblob" with create.
  name: ""
  # Make the class unless it exists. An uninstall never removes it.
  create: false
  provisioner: ""
  parameters: {}
  reclaimPolicy: Retain

etcd:
  # Another image, which needs only etcd 3.5 or later on its PATH.
  image: ""
  # By default a third of the volume, and at most 8Gi. A role's own quota comes first.
  quota: ""
  # How long etcd keeps old revisions.
  compaction: 5m
  resources:
    requests: {cpu: 250m, memory: 1Gi}
  # An update's pause after each member, for DNS caches to learn its new address.
  minReadySeconds: 30
  # "required" leaves a member pending rather than put it on a node with another.
  spread: preferred
  nodeSelector: {}
  tolerations: []
  # The number of members is fixed once a role has volumes.
  roles:
    main:
      members: 3
      size: 25Gi
      quota: ""
      # Your own server certificate: see tls.clientSecret. It needs server and client usage, and
      # the names NAME-etcd-main-N.NAME-etcd-main.NAMESPACE.svc.CLUSTER-DOMAIN, with N from 0.
      tlsSecret: ""
    # For busy, disposable files. It is not served or backed up.
    events:
      enabled: false
      members: 3
      size: 10Gi
      # By default, the cluster's default class.
      storageClassName: ""
      quota: ""
      tlsSecret: ""
  # An etcd that exists, in place of main. It needs tls.clientSecret.
  external:
    endpoints: []
    # If it has users: a name, and a Secret with the key "password".
    user: ""
    passwordSecret: ""

# Where etcdblob's keys lie in etcd.
prefix: /etcdblob

tls:
  # How long a certificate lasts. An upgrade renews those in the last quarter of that time.
  days: 1095
  # Change this to renew the certificates now.
  renewal: 0
  # A Secret with tls.crt and tls.key: your CA, for the chart to sign with.
  caSecret: ""
  # Further CAs to trust, as PEM, while one replaces another.
  alsoTrust: ""
  # A Secret with ca.crt, tls.crt and tls.key: your own client certificate.
  clientSecret: ""
  certManager:
    # With a name, cert-manager issues whatever you do not supply. The issuer must fill in ca.crt.
    issuerRef: {}

serve:
  enabled: true
  replicas: 2
  # A Secret with the key "users", as "etcdblob passwd" writes it. By default the chart makes one,
  # with the user "terraform".
  usersSecret: ""
  # A Secret with tls.crt and tls.key. By default the CA signs one for the Service and these hosts.
  tlsSecret: ""
  hosts: []
  service:
    type: ClusterIP
    port: 8733
    annotations: {}
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []

agent:
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []

backup:
  # A Secret with the S3 settings, one to a key: etcd-s3-bucket, etcd-s3-access-key and so on.
  secret: ""
  interval: 12h
  retention: 5

# Secrets that serve and the agents find under /run/secrets/extra/NAME, such as keys for extraArgs.
extraSecrets: []

# Each list holds NetworkPolicy peers. Pods of this namespace with the label
# NAME-client: "true" can always reach etcd.
networkPolicy:
  enabled: true
  etcdFrom: []
  # Empty admits everyone, since serve asks for a password.
  serveFrom: []
  metricsFrom:
    - namespaceSelector: {}
