program_sources += files(
  'content.c',
  'text_diff.c',
  'bundle_diff.c',
  'diff.c',
  'runs.c',
  'undo.c',
  'feed.c',
)
