support_sources = files('certificates.c', 'etcd_probe.c', 'etcd_server.c', 'fault.c', 'main.c', 'supervisor.c', 'support.c')

test_support = declare_dependency(
  link_with: static_library('support', support_sources, dependencies: [cluster, check]),
  link_args: '-Wl,--wrap=eb_attempt_send,--wrap=eb_attempt_await,--wrap=eb_etcd_close,--undefined=eb_fault_arm',
  dependencies: [cluster, check],
)
