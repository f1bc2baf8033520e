program_sources += files(
  'check.c',
  'survey.c',
  'repair.c',
  'verify.c',
)
