example_append = executable('append', 'append.c', c_args: strict_args, dependencies: library)
install_data('append.c', install_dir: get_option('datadir') / 'doc/etcdblob/examples')
