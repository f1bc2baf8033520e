program_sources += files('run_locked.c')
