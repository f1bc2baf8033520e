filled = {
  'bindir': get_option('prefix') / get_option('bindir'),
  'confined': import('fs').read('confined.conf'),
}

foreach name : ['mount', 'serve', 'agent', 'follow']
  unit = 'etcdblob-' + name + '@.service'
  configure_file(
    input: unit + '.in',
    output: unit,
    configuration: filled,
    install_dir: 'lib/systemd/system',
  )
endforeach

install_data('sysusers.conf', rename: 'etcdblob.conf', install_dir: 'lib/sysusers.d')

# mount(8) looks in /sbin alone, which is /usr/sbin on current systems but never /usr/local/sbin.
helper_dir = get_option('mount_helper_dir')
if helper_dir == ''
  helper_dir = get_option('prefix') == '/usr/local' ? '/sbin' : get_option('sbindir')
endif

configure_file(
  input: 'mount.fuse.etcdblob.in',
  output: 'mount.fuse.etcdblob',
  configuration: filled,
  install_dir: helper_dir,
  install_mode: 'rwxr-xr-x',
)
install_man('mount.fuse.etcdblob.8')

doc_dir = get_option('datadir') / 'doc/etcdblob'
install_subdir('../docs', strip_directory: true, install_dir: doc_dir)
install_data('../CHANGELOG.md', install_dir: doc_dir)

subdir('prometheus')

meson.add_install_script('refresh-linker-cache')
