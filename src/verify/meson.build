program_sources += files(
  'check.c',
  'repair.c',
  'verify.c',
)
