command_sources = files(
  'cmd_bench.c',
  'cmd_cluster.c',
  'cmd_context.c',
  'cmd_df.c',
  'cmd_doctor.c',
  'cmd_gc.c',
  'cmd_get.c',
  'cmd_help.c',
  'cmd_history.c',
  'cmd_k8s.c',
  'cmd_keygen.c',
  'cmd_locks.c',
  'cmd_ls.c',
  'cmd_mount.c',
  'cmd_mv.c',
  'cmd_ns.c',
  'cmd_put.c',
  'cmd_recover.c',
  'cmd_rm.c',
  'cmd_serve.c',
  'cmd_stat.c',
  'cmd_verify.c',
)

framework_sources = files(
  'catalog.c',
  'cli.c',
  'connect.c',
  'destination.c',
  'entry.c',
  'help.c',
  'json.c',
  'manual/bash.c',
  'manual/man.c',
  'manual/zsh.c',
  'output.c',
  'parse.c',
  'prompt.c',
  'signals.c',
)

program_deps += dependency('jansson')
program = declare_dependency(
  link_with: static_library(
    'program',
    program_sources + framework_sources + command_sources,
    c_args: strict_args,
    dependencies: [core, program_deps],
  ),
  dependencies: [core, program_deps],
)
