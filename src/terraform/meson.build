program_sources += files(
  'lock_info.c',
  'resources.c',
  'instances.c',
  'sensitive.c',
  'copies.c',
  'attributes.c',
  'state_diff.c',
  'secrets_read.c',
  'secrets_write.c',
)
program_deps += dependency('zlib')
