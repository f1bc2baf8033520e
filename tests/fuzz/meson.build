# Each fuzz_NAME.c is the test fuzz_NAME, which starts from the inputs in seeds/NAME, if any.
# An input that fails is left in this folder of the build.
found = run_command('find', '.', '-maxdepth', '1', '-name', 'fuzz_*.c', check: true)

foreach path : found.stdout().split()
  name = fs.stem(path)
  seeds = meson.current_source_dir() / 'seeds' / name.substring(5)
  corpus = meson.current_build_dir() / name + '.corpus'
  run_command('mkdir', '-p', corpus, check: true)
  test(
    name,
    executable(name, path, link_args: '-fsanitize=fuzzer', dependencies: program),
    args: [
      '-max_total_time=@0@'.format(get_option('fuzz_seconds')),
      '-timeout=60',
      '-verbosity=0',
      '-artifact_prefix=@0@-'.format(meson.current_build_dir() / name),
      corpus,
      fs.is_dir(seeds) ? seeds : [],
    ],
    suite: 'fuzz',
    timeout: get_option('fuzz_seconds') + 300,
  )
endforeach
