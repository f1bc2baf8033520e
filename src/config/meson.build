program_sources += files('contexts.c', 'contexts_edit.c', 'ini_text.c', 'setting.c', 'target.c')
program_deps += dependency('inih')
