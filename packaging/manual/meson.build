# Debian's zsh looks in vendor-completions under /usr, but in site-functions under /usr/local.
zsh_dir = get_option('prefix') == '/usr' ? 'zsh/vendor-completions' : 'zsh/site-functions'

# The program writes these itself, from its table of commands. Bash finds a script by the name of
# the program, which is why they are built in a folder of their own.
foreach file : [
  ['etcdblob.1', ['help', '--man'], get_option('mandir') / 'man1'],
  ['etcdblob', ['completion', 'bash'], get_option('datadir') / 'bash-completion/completions'],
  ['_etcdblob', ['completion', 'zsh'], get_option('datadir') / zsh_dir],
]
  custom_target(
    'manual-' + file[0],
    output: file[0],
    command: [etcdblob, file[1]],
    capture: true,
    install: true,
    install_dir: file[2],
    install_mode: 'rw-r--r--',
  )
endforeach
