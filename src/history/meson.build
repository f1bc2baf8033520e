program_sources += files('content.c', 'text_diff.c', 'diff.c', 'runs.c', 'undo.c')
