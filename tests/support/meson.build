support_sources = files('certificates.c', 'etcd_probe.c', 'etcd_server.c', 'main.c', 'supervisor.c', 'support.c')

test_support = declare_dependency(
  link_with: static_library('support', support_sources, dependencies: [cluster, check]),
  dependencies: [cluster, check],
)
