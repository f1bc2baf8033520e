core_sources += files(
  'error.c',
  'memory.c',
  'buf.c',
  'text.c',
  'unicode.c',
  'log.c',
  'system.c',
  'ctx.c',
  'socket.c',
  'library.c',
  'curl.c',
  'file.c',
  'listen.c',
  'map.c',
  'pool.c',
  'parallel.c',
  'spawn.c',
  'suggest.c',
)

# curl.c loads the library itself.
core_deps += [
  dependency('libcurl', version: '>= 7.77').partial_dependency(compile_args: true),
  dependency('dl'),
  dependency('libcrypto', version: '>= 3.0'),
]
