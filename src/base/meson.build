core_sources += files(
  'buf.c',
  'ctx.c',
  'curl.c',
  'error.c',
  'file.c',
  'log.c',
  'map.c',
  'memory.c',
  'pool.c',
  'spawn.c',
  'suggest.c',
  'system.c',
  'text.c',
  'unicode.c',
)

# curl.c loads the library itself.
core_deps += [
  dependency('libcurl', version: '>= 7.77').partial_dependency(compile_args: true),
  dependency('dl'),
  dependency('libcrypto', version: '>= 3.0'),
]
