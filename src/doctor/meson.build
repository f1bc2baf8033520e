program_sources += files(
  'findings.c',
  'access.c',
  'connection.c',
  'space.c',
  'version.c',
  'doctor.c',
)
