integration_tests += {'etcd_client': {}}
