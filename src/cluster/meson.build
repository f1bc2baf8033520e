cluster_deps = [dependency('jansson'), dependency('libcrypto', version: '>= 3.0')]

cluster = declare_dependency(
  link_with: static_library(
    'cluster',
    'certificate.c',
    'cluster.c',
    'health.c',
    'member.c',
    'network.c',
    'plan.c',
    'process.c',
    'temp_cluster.c',
    c_args: strict_args,
    dependencies: [core, cluster_deps],
  ),
  dependencies: [core, cluster_deps],
)

program_deps += cluster
