program_sources += files('parents.c', 'run_locked.c')
