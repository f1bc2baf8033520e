# Each test with its tags: 'threads' if it runs code on several threads at once, and 'each_etcd'
# if it depends on etcd's limits, errors, flags or protocol.
integration_tests = {
  'etcd/client': ['threads', 'each_etcd'],
  'etcd/failover': ['threads', 'each_etcd'],
  'etcd/security': ['threads', 'each_etcd'],
  'store/space/admission': ['each_etcd'],
  'store/space/gc': ['each_etcd'],
  'store/tree/guard': [],
  'store/txn/fence': [],
  'store/tree/tree': ['each_etcd'],
  'store/hold/hold': ['threads'],
  'store/read/reader': ['threads'],
  'store/write/draft': ['threads'],
  'store/write/recall': ['threads'],
  'store/write/writer': ['threads'],
  'store/fault_sweep': [],
  'store/interleave': ['threads'],
  'lib/library': ['threads'],
  'lib/features': ['threads'],
  'cluster/temp_cluster': ['each_etcd'],
  'doctor/doctor': [],
  'verify/verify': [],
  'rescue/rescue': [],
  'sync/pass': [],
  'backup/restore': [],
}

rig = static_library('rig', 'rig.c', dependencies: test_support)

extra_deps = {
  'lib/library': library,
  'lib/features': library,
  'doctor/doctor': declare_dependency(link_args: '-Wl,--wrap=eb_etcd_status,--wrap=eb_etcd_metric'),
  'store/space/admission': declare_dependency(
    link_args: '-Wl,--wrap=eb_etcd_status,--wrap=eb_etcd_metric,--wrap=eb_etcd_metrics_quota',
  ),
}
