program_sources += files('fields.c', 'entry.c', 'skim.c')
program_deps += dependency('jansson')
