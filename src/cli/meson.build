program_sources += files(
  'catalog.c',
  'cli.c',
  'connect.c',
  'help.c',
  'json.c',
  'output.c',
  'parse.c',
  'prompt.c',
  'remedies.c',
  'run.c',
  'signals.c',
)

program_deps += dependency('jansson')
