program_sources += files(
  'note.c',
  'report.c',
  'selector.c',
  'rule.c',
  'site.c',
  'source.c',
  'copy.c',
  'pass.c',
  'everywhere.c',
)
