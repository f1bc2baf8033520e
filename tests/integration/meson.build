integration_tests += {'etcd_client': {}}
integration_tests += {'etcd_failover': {}}
integration_tests += {'etcd_security': {}}
integration_tests += {'scratch': {}}

rig = declare_dependency(
  link_with: static_library('rig', 'rig.c', dependencies: test_support),
  dependencies: program,
)
foreach name : ['collect', 'fault_sweep', 'interleave', 'rescue', 'verify']
  integration_tests += {name: {'deps': rig}}
endforeach
space_wraps = '-Wl,--wrap=eb_etcd_status,--wrap=eb_etcd_metric,--wrap=eb_etcd_metrics_quota'
integration_tests += {
  'space': {'deps': [rig, declare_dependency(link_args: space_wraps)]},
}
integration_tests += {'content': {'deps': rig, 'sources': sample_sources}}
integration_tests += {'tree': {'deps': rig}}
integration_tests += {'holds': {'deps': rig, 'timeout': 900}}
integration_tests += {'sync': {'deps': [rig, program], 'timeout': 900}}
integration_tests += {'library': {'deps': [library]}}
integration_tests += {'restore': {'deps': rig}}
