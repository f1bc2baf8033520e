exports = meson.current_source_dir() / 'exports.map'

# The library is never unloaded, because threads of gRPC's and destructors of ours outlive a store.
libetcdblob = shared_library(
  'etcdblob',
  'bundle.c',
  'holds.c',
  'names.c',
  'reader.c',
  'rollback.c',
  'status.c',
  'store.c',
  'tree.c',
  'watch.c',
  'writer.c',
  c_args: strict_args,
  dependencies: config,
  link_args: ['-Wl,--version-script=' + exports, '-Wl,-z,nodelete'],
  link_depends: exports,
  version: '1.0.0',
  install: true,
)

library = declare_dependency(
  link_with: libetcdblob,
  include_directories: include_directories('../../include'),
)

install_headers('../../include/etcdblob.h')

import('pkgconfig').generate(
  name: 'etcdblob',
  description: 'Big files in etcd, saved as atomically committed chunks',
  libraries: ['-L${libdir}', '-letcdblob'],
)
