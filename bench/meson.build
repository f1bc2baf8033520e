sample_sources = files('generate.c', 'templates.c')

program_sources += sample_sources + files(
  'bench.c',
  'chart.c',
  'child.c',
  'clients.c',
  'latency.c',
  'report.c',
  'results.c',
  'steps.c',
  'subjects.c',
  'targets.c',
  'trial.c',
  'trial_mount.c',
)
program_deps += meson.get_compiler('c').find_library('m', required: false)
