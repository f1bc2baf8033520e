config = declare_dependency(
  link_with: static_library(
    'config',
    'contexts.c',
    'contexts_edit.c',
    'ini.c',
    'setting.c',
    'target.c',
    c_args: strict_args,
    dependencies: core,
  ),
  dependencies: core,
)

program_deps += config
