apiVersion: v2
name: etcdblob
description: Large files in etcd, with a Terraform backend and backups
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
