
# Upkeep: space, collection, verification and rescue.
core_sources += files(
  'check.c',
  'collect.c',
  'expire.c',
  'mark.c',
  'reclaim.c',
  'repair.c',
  'rescue.c',
  'rescue_file.c',
  'rescue_folder.c',
  'retire.c',
  'room.c',
  'schedule.c',
  'space.c',
  'stamps.c',
  'usage.c',
  'verify.c',
)
