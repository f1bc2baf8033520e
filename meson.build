project(
  'etcdblob',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=c11', 'buildtype=debugoptimized', 'warning_level=2'],
)

add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DEB_VERSION="@0@"'.format(meson.project_version()),
  language: 'c',
)

# Older Clang takes a variable that exists for its cleanup for an unused one.
compiler = meson.get_compiler('c')
if compiler.get_id() == 'clang' and compiler.version().version_compare('< 15')
  add_project_arguments('-Wno-unused-variable', language: 'c')
endif

if get_option('fuzz') and get_option('fuzz_seconds') > 0
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

# For our own source; tests and generated code are built without these.
strict_args = ['-Wconversion', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla']

# Each folder adds to these, lowest first: a file may call only those listed before it, and include
# only from its own folder and earlier ones. The core is the library's; the program is the rest.
core_sources = []
core_deps = [dependency('threads')]
program_sources = []
program_deps = []

subdir('proto')
subdir('src/base')
subdir('src/etcd')
subdir('src/chunk')
subdir('src/store')

includes = include_directories('.', 'src')
libcore = static_library(
  'core',
  core_sources,
  c_args: strict_args,
  include_directories: includes,
  dependencies: [core_deps, proto],
)
core = declare_dependency(
  link_with: libcore,
  include_directories: includes,
  dependencies: [core_deps, proto],
)

subdir('src/config')
subdir('src/lib')
subdir('src/cluster')
subdir('src/doctor')
subdir('src/json')
subdir('src/kube')
subdir('src/terraform')
subdir('src/history')
subdir('src/bundle')
subdir('src/lock')
subdir('src/server')
subdir('src/verify')
subdir('src/rescue')
subdir('src/sync')
subdir('src/backup')
subdir('src/agent')
subdir('fuse')
subdir('bench')
subdir('src/cli')
subdir('src/manual')
subdir('src/commands')

libprogram = static_library(
  'program',
  program_sources,
  c_args: strict_args,
  dependencies: [core, program_deps],
)
program = declare_dependency(
  link_with: libprogram,
  dependencies: [core, program_deps],
)

layers = custom_target(
  'layers',
  input: [core_sources, config_sources, cluster_sources, program_sources],
  output: 'layers.checked',
  command: [files('scripts/check-layers'), '@OUTPUT@', '@INPUT@', libcore, libconfig, libcluster, libprogram],
)

etcdblob = executable(
  'etcdblob',
  'src/commands/main.c',
  c_args: strict_args,
  dependencies: program,
  link_depends: layers,
  install: true,
)

subdir('packaging/manual')
subdir('examples')
subdir('packaging')

if get_option('tests')
  subdir('tests')
endif
