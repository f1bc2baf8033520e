# unit/ and integration/ mirror the source's folders, and each lists its tests: 'FOLDER/NAME' is
# FOLDER/test_NAME.c, and is built as tests/SUITE_FOLDER_NAME. A tag is a further suite.
fs = import('fs')
check = dependency('check', required: false)

if check.found()
  subdir('support')
  subdir('unit')
  subdir('integration')

  foreach suite, listed : {'unit': unit_tests, 'integration': integration_tests}
    foreach name, tags : listed
      test(
        name,
        executable(
          (suite / name).underscorify(),
          suite / fs.parent(name) / 'test_' + fs.name(name) + '.c',
          link_with: suite == 'integration' ? rig : [],
          dependencies: [test_support, extra_deps.get(name, []), program],
        ),
        suite: [suite, tags],
        # The short ones go last, so that no core idles at the end.
        priority: suite == 'unit' ? -1 : 0,
        timeout: 900,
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
