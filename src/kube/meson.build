program_sources += files(
  'yaml.c',
  'documents.c',
  'objects.c',
)
program_deps += [dependency('jansson'), dependency('yaml-0.1')]
