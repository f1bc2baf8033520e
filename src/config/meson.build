config_sources = files(
  'ini.c',
  'setting.c',
  'contexts.c',
  'contexts_edit.c',
  'target.c',
)
libconfig = static_library(
  'config',
  config_sources,
  c_args: strict_args,
  dependencies: core,
)
config = declare_dependency(
  link_with: libconfig,
  dependencies: core,
)

program_deps += config
