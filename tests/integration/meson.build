integration_tests = [
  'etcd/client',
  'etcd/failover',
  'etcd/security',
  'store/space/admission',
  'store/space/gc',
  'store/tree/tree',
  'store/hold/hold',
  'store/read/reader',
  'store/write/draft',
  'store/write/writer',
  'store/fault_sweep',
  'store/interleave',
  'lib/library',
  'cluster/temp_cluster',
  'verify/verify',
  'rescue/rescue',
  'sync/pass',
  'backup/restore',
]

rig = static_library('rig', 'rig.c', dependencies: test_support)

extra_deps = {
  'lib/library': library,
  'store/space/admission': declare_dependency(
    link_args: '-Wl,--wrap=eb_etcd_status,--wrap=eb_etcd_metric,--wrap=eb_etcd_metrics_quota',
  ),
}
