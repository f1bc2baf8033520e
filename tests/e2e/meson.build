# Each test_NAME.py is the test e2e_NAME. A new file is found at the next `meson setup --reconfigure`.
python = find_program('/usr/bin/python3', 'python3', required: false)

if python.found()
  found = run_command('find', '.', '-maxdepth', '1', '-name', 'test_*.py', check: true)
  foreach path : found.stdout().split()
    name = 'e2e_' + path.substring(7, -3)
    test(
      name,
      python,
      args: ['-B', '-m', 'pytest', files(path)],
      env: {'ETCDBLOB': etcdblob.full_path()},
      depends: [etcdblob],
      suite: 'e2e',
      timeout: 900,
    )
  endforeach
else
  warning('Python is not installed, so the end-to-end tests are left out.')
endif
