program_sources += files(
  'file.c',
  'folder.c',
  'read.c',
  'rescue.c',
)
