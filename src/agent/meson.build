program_sources += files(
  'job.c',
  'figures.c',
  'exporter.c',
  'pass.c',
  'scrub.c',
  'measure.c',
  'prefix_watch.c',
  'interest.c',
  'sync_worker.c',
  'agent.c',
)
