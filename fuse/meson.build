program_sources += files(
  'model/failed_saves.c',
  'model/lock_table.c',
  'model/node.c',
  'model/options.c',
  'model/save_policy.c',

  'host/daemon.c',
  'host/exit_report.c',
  'host/guard.c',
  'host/mountpoint.c',
  'host/procfs.c',
  'host/bind.c',

  'core/fs.c',
  'core/request.c',

  'lookup/revalidate.c',
  'lookup/history.c',
  'lookup/lock_info.c',
  'lookup/readdir.c',

  'file/file.c',
  'file/catch_up.c',
  'file/states.c',
  'file/fence.c',
  'file/migration.c',
  'file/commit.c',
  'file/io.c',
  'file/open.c',
  'file/attributes.c',

  'lock/wait_queue.c',
  'lock/lock.c',
  'lock/blocking.c',
  'lock/sqlite.c',

  'namei.c',
  'ops.c',
  'mount.c',
)
program_deps += dependency('fuse3', version: '>= 3.12')

program_deps += declare_dependency(compile_args: '-DFUSE_USE_VERSION=312')
