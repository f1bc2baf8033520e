program_sources += files(
  'generate.c',
  'results.c',
  'child.c',
  'trial.c',
  'clients.c',
  'subjects.c',
  'steps.c',
  'latency.c',
  'follow.c',
  'bench.c',
  'targets.c',
  'report.c',
  'chart.c',
)
program_deps += meson.get_compiler('c').find_library('m', required: false)
