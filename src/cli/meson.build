program_sources += files(
  'catalog.c',
  'parse.c',
  'cli.c',
  'prompt.c',
  'signals.c',
  'connect.c',
  'help.c',
  'output.c',
  'remedies.c',
  'run.c',
)
