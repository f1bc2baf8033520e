program_sources += files(
  'job.c',
  'pass.c',
  'scrub.c',
  'prefix_watch.c',
  'sync_worker.c',
  'agent.c',
)
