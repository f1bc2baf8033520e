program_sources += files(
  'yaml.c',
  'documents.c',
  'objects.c',
  'bundle.c',
)
program_deps += dependency('yaml-0.1')
