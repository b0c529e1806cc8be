bin = get_option('prefix') / 'bin'

foreach unit : ['berth.service', 'berth-guard.service', 'berth-shutdown.service']
  configure_file(input: unit + '.in', output: unit,
    configuration: {'bindir': bin, 'helperdir': get_option('prefix') / helper_dir},
    install_dir: 'lib/systemd/system')
endforeach
install_data('berth.socket', install_dir: 'lib/systemd/system')

# Podman looks only below /usr. With another prefix, containers.conf needs hooks_dir.
configure_file(input: 'oci-hook.json.in', output: 'berth.json',
  configuration: {'helperdir': get_option('prefix') / helper_dir},
  install_dir: 'share/containers/oci/hooks.d')

install_data('berth-generator', install_dir: 'lib/systemd/system-generators',
  install_mode: 'rwxr-xr-x')

# mount(8) looks only in /sbin. With any prefix but /usr, that takes a link of the user's making.
install_symlink('mount.berth', pointing_to: '../bin/berth', install_dir: 'sbin')

# berthd looks for the status page beside itself, then in ../share/berth.
page = meson.project_source_root() / 'src/web/page'
run_command('ln', '-sfn', page, meson.project_build_root() / 'web', check: true)
install_subdir(page, install_dir: 'share/berth/web', strip_directory: true,
  exclude_files: ['types.d.ts'])
