cluster_sources = files(
  'network.c',
  'plan.c',
  'certificate.c',
  'process.c',
  'health.c',
  'member.c',
  'upgrade.c',
  'cluster.c',
  'temp_cluster.c',
)
cluster_deps = [dependency('jansson'), dependency('libcrypto', version: '>= 3.0')]

libcluster = static_library(
  'cluster',
  cluster_sources,
  c_args: strict_args,
  dependencies: [core, cluster_deps],
)
cluster = declare_dependency(
  link_with: libcluster,
  dependencies: [core, cluster_deps],
)

program_deps += cluster
