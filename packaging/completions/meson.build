install_data('berth.bash', rename: 'berth', install_dir: 'share/bash-completion/completions')
install_data('berth.fish', install_dir: 'share/fish/vendor_completions.d')

# Debian's zsh looks in site-functions only under /usr/local.
zsh_dir = get_option('prefix') == '/usr' ? 'vendor-completions' : 'site-functions'
install_data('berth.zsh', rename: '_berth', install_dir: 'share/zsh' / zsh_dir)
