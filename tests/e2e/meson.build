# Each test_NAME.py is the test e2e_NAME. A new file is found at the next `meson setup --reconfigure`.
# So is a new mark, which puts its file in the suite of the same name.
python = find_program('/usr/bin/python3', 'python3', required: false)

if python.found()
  found = run_command('find', '.', '-maxdepth', '1', '-name', 'test_*.py', check: true)
  foreach path : found.stdout().split()
    name = 'e2e_' + path.substring(7, -3)
    suites = ['e2e']
    foreach tag : ['threads', 'each_etcd']
      if run_command('grep', '-qF', 'mark.' + tag, path, check: false).returncode() == 0
        suites += tag
      endif
    endforeach
    test(
      name,
      python,
      args: ['-B', '-m', 'pytest', files(path)],
      env: {'ETCDBLOB': etcdblob.full_path()},
      depends: [etcdblob],
      suite: suites,
      timeout: 900,
    )
  endforeach
else
  warning('Python is not installed, so the end-to-end tests are left out.')
endif
