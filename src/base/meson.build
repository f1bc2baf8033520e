core_sources += files(
  'buf.c',
  'error.c',
  'file.c',
  'log.c',
  'map.c',
  'memory.c',
  'pool.c',
  'system.c',
  'text.c',
  'unicode.c',
)
