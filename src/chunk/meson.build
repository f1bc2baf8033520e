core_sources += files(
  'cipher.c',
  'codec.c',
  'crypto.c',
  'cut.c',
  'id.c',
  'key_text.c',
  'patch.c',
  'similarity.c',
  'workspace.c',
)
core_deps += [dependency('libcrypto', version: '>= 3.0'), dependency('libzstd'), dependency('zlib')]
