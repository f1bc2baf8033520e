program_sources += files(
  'archive.c',
  'load.c',
  'name.c',
  'place.c',
  's3_options.c',
  's3_request.c',
  's3_settings.c',
  's3_xml.c',
  'save.c',
  'schedule.c',
  'shelf.c',
  'shelf_bucket.c',
  'shelf_folder.c',
  'status.c',
)
program_deps += dependency('expat')
