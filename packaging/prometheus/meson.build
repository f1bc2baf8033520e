install_data('etcdblob.rules.yml', install_dir: get_option('datadir') / 'doc/etcdblob')
