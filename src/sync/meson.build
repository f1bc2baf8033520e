program_sources += files(
  'note.c',
  'report.c',
  'selector.c',
  'pause.c',
  'rule.c',
  'site.c',
  'source.c',
  'purge.c',
  'copy.c',
  'pass.c',
  'everywhere.c',
)
