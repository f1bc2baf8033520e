program_sources += files(
  'address.c',
  'lock_info.c',
  'metrics.c',
  'overlap_policy.c',
  'resources.c',
  'state.c',
  'overlap.c',
  'stores.c',
  'upload.c',
  'users.c',
  'exchange.c',
  'views.c',
  'request.c',
  'secrets_read.c',
  'secrets_write.c',
  'server.c',
)
program_deps += [
  dependency('jansson'),
  dependency('libmicrohttpd', version: '>= 0.9.74'),
  dependency('zlib'),
]
