program_sources += files(
  'local_tree.c',
  'stage.c',
  'links.c',
  'install.c',
  'hook.c',
  'follow.c',
)
