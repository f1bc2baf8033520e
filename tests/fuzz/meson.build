# Each fuzz_NAME.c is the test fuzz_NAME, which starts from the inputs in seeds/NAME, if any.
# An input that fails is left in this folder of the build; once fixed, add it to the seeds.
found = run_command('find', '.', '-maxdepth', '1', '-name', 'fuzz_*.c', check: true)
seconds = get_option('fuzz_seconds')

foreach path : found.stdout().split()
  name = fs.stem(path)
  seeds = meson.current_source_dir() / 'seeds' / name.substring(5)
  seeds = fs.is_dir(seeds) ? [seeds] : []
  # libFuzzer writes what it finds into the first folder that it is given.
  corpus = meson.current_build_dir() / name + '.corpus'
  run_command('mkdir', '-p', corpus, check: true)
  test(
    name,
    executable(name, path, c_args: '-fsanitize=fuzzer', link_args: '-fsanitize=fuzzer', dependencies: program),
    args: [
      # A replay adds a few mutations, so that it also exercises a target without seeds.
      seconds > 0 ? '-max_total_time=@0@'.format(seconds) : ['-runs=2000', '-seed=1'],
      '-timeout=60',
      '-verbosity=0',
      '-artifact_prefix=@0@-'.format(meson.current_build_dir() / name),
      corpus,
      seeds,
    ],
    suite: 'fuzz',
    timeout: seconds + 300,
  )
endforeach
