unit_tests += {'base': {}}
unit_tests += {'file': {}}
unit_tests += {'text': {}}
unit_tests += {'cut': {}}
unit_tests += {'cipher': {}}
unit_tests += {'codec': {}}
unit_tests += {'generate': {'sources': sample_sources, 'deps': dependency('jansson')}}
unit_tests += {'etcd_text': {}}
