# Alerts on the metrics of `etcdblob agent --metrics`. Name this file under Prometheus's rule_files.
groups:
  - name: etcdblob
    rules:
      - alert: EtcdblobAgentMissing
        expr: absent(etcdblob_etcd_watching)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No etcdblob agent reports, so no other alert can fire.
          description: Start `etcdblob agent --metrics`, and check that Prometheus scrapes it.

      - alert: EtcdblobAgentCutOff
        expr: etcdblob_etcd_watching == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The agent at {{ $labels.instance }} cannot watch etcd.
          description: Read its log, or run `etcdblob doctor` with its settings.

      - alert: EtcdblobBackupOverdue
        expr: >-
          time() - etcdblob_backup_last_success_timestamp_seconds
          > etcdblob_backup_interval_seconds + clamp_max(etcdblob_backup_interval_seconds, 3600)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Namespace {{ or $labels.exported_namespace $labels.namespace }} has missed its scheduled backup.
          description: Run `etcdblob backup status -n {{ or $labels.exported_namespace $labels.namespace }}`.

      - alert: EtcdblobBackupFailing
        expr: etcdblob_backup_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The last backup of namespace {{ or $labels.exported_namespace $labels.namespace }} failed.
          description: Run `etcdblob backup status -n {{ or $labels.exported_namespace $labels.namespace }}`.

      - alert: EtcdblobNamespaceNotServed
        expr: max without (instance, pod) (etcdblob_namespace_served) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No agent can open namespace {{ or $labels.exported_namespace $labels.namespace }}, so none backs it up.
          description: Give an agent --other-key-file or --plain-namespace for it.

      - alert: EtcdblobFilesDamaged
        expr: etcdblob_damaged_files > 0
        labels: {severity: critical}
        annotations:
          summary: Namespace {{ or $labels.exported_namespace $labels.namespace }} has damaged files.
          description: Run `etcdblob verify -n {{ or $labels.exported_namespace $labels.namespace }}`.

      - alert: EtcdblobCopiesBehind
        expr: etcdblob_sync_copies_behind > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Copies from namespace {{ or $labels.exported_namespace $labels.namespace }} are not current.
          description: Run `etcdblob sync status -n {{ or $labels.exported_namespace $labels.namespace }}`.

      - alert: EtcdblobLockOld
        expr: etcdblob_oldest_lock_age_seconds > 3 * 3600
        labels: {severity: warning}
        annotations:
          summary: A lock in namespace {{ or $labels.exported_namespace $labels.namespace }} is over three hours old.
          description: Run `etcdblob locks -n {{ or $labels.exported_namespace $labels.namespace }}`.

      - alert: EtcdblobNamespaceNearLimit
        expr: etcdblob_stored_bytes / etcdblob_limit_bytes > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Namespace {{ or $labels.exported_namespace $labels.namespace }} has under a tenth of its limit left.
          description: Run `etcdblob df -n {{ or $labels.exported_namespace $labels.namespace }}`.

      - alert: EtcdblobHeadroomLow
        expr: etcdblob_etcd_headroom_bytes / etcdblob_etcd_quota_bytes < 0.2 > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Saves may add less than a fifth of etcd's quota.
          description: Run `etcdblob doctor`.

      - alert: EtcdblobEtcdFull
        expr: etcdblob_etcd_headroom_bytes == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: etcd is full, and saves are refused.
          description: Run `etcdblob doctor`.

      - alert: EtcdblobCertificateExpiring
        expr: etcdblob_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.role }} certificate {{ $labels.name }} has under two weeks left.
          description: Renew it.
