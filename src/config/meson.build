config = declare_dependency(
  link_with: static_library(
    'config',
    'contexts.c',
    'contexts_edit.c',
    'ini_text.c',
    'setting.c',
    'target.c',
    c_args: strict_args,
    dependencies: [core, dependency('inih')],
  ),
  dependencies: core,
)

program_deps += config
