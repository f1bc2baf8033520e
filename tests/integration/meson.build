integration_tests += {'etcd_client': {}}
integration_tests += {'etcd_failover': {}}
integration_tests += {'etcd_security': {}}
integration_tests += {'scratch': {'deps': [cluster]}}
