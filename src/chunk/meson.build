core_sources += files(
  'workspace.c',
  'crypto.c',
  'cipher.c',
  'ring.c',
  'id.c',
  'checksum.c',
  'codec.c',
  'cut.c',
  'key_text.c',
  'patch.c',
  'similarity.c',
)
core_deps += [dependency('libcrypto', version: '>= 3.0'), dependency('libzstd'), dependency('zlib')]
