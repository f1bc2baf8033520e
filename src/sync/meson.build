program_sources += files(
  'copy.c',
  'everywhere.c',
  'note.c',
  'pass.c',
  'report.c',
  'rule.c',
  'selector.c',
  'site.c',
  'source.c',
)
