program_sources += files(
  'copy.c',
  'everywhere.c',
  'pass.c',
  'report.c',
  'rule.c',
  'selector.c',
  'site.c',
  'source.c',
)
