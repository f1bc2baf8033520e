program_sources += files(
  'bash.c',
  'man.c',
  'zsh.c',
)
