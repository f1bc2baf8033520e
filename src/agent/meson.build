program_sources += files(
  'agent.c',
  'job.c',
  'pass.c',
  'prefix_watch.c',
  'sync_worker.c',
)
