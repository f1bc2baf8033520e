program_sources += files('access.c', 'connection.c', 'doctor.c', 'findings.c', 'space.c', 'version.c')
