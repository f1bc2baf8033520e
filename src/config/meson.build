config_sources = files(
  'ini.c',
  'setting.c',
  'contexts.c',
  'contexts_edit.c',
  'discovery.c',
  'etcdctl.c',
  'target.c',
)
config_deps = [core, compiler.find_library('resolv')]
libconfig = static_library(
  'config',
  config_sources,
  c_args: strict_args,
  dependencies: config_deps,
)
config = declare_dependency(
  link_with: libconfig,
  dependencies: config_deps,
)

program_deps += config
