# A line in unit/meson.build or integration/meson.build names a test: 'NAME' is built from
# test_NAME.c. Its optional keys are 'sources', 'deps' and 'timeout' (seconds).
check = dependency('check', required: false)

if check.found()
  unit_tests = {}
  integration_tests = {}
  subdir('support')
  subdir('unit')
  subdir('integration')

  foreach suite, tests : {'unit': unit_tests, 'integration': integration_tests}
    foreach name, extra : tests
      test(
        name,
        executable(
          suite + '_' + name,
          suite / 'test_' + name + '.c',
          extra.get('sources', []),
          dependencies: [test_support, extra.get('deps', [])],
        ),
        suite: suite,
        timeout: extra.get('timeout', 300),
      )
    endforeach
  endforeach
else
  warning('Check is not installed, so the unit and integration tests are left out.')
endif

subdir('e2e')

if get_option('fuzz')
  subdir('fuzz')
endif
