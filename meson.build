project('berth', 'c',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'])

compiler = meson.get_compiler('c')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DBERTH_VERSION="@0@"'.format(meson.project_version()),
  '-Wformat=2', '-Wmissing-prototypes', '-Wshadow', '-Wstrict-prototypes', '-Wvla',
  # Callbacks have fixed signatures, and designated initialisers leave fields out on purpose.
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  language: 'c')

# Hardening is for what gets installed. Fortified calls would hide from the sanitizers.
if get_option('b_sanitize') == 'none'
  add_project_arguments(
    compiler.get_supported_arguments(
      '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection'),
    get_option('optimization') == '0' ? [] : ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2'],
    language: 'c')
  add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')
  # Each program uses a part of each library, and what it does not use would be resident too.
  add_project_arguments('-ffunction-sections', '-fdata-sections', language: 'c')
  add_project_link_arguments('-Wl,--gc-sections', language: 'c')
endif

if get_option('tests')
  add_project_arguments('-DBERTH_TEST_HOOKS', language: 'c')
endif

fs = import('fs')

# A folder's sources are the files in it. The Makefile reconfigures when one comes or goes.
list_sources = find_program('scripts/list-sources')

# What a folder can use, by name: first the system's libraries, then our own folders.
parts = {}
foreach name : ['jansson', 'libarchive', 'libnghttp2', 'libprotobuf-c', 'smartcols', 'sqlite3', 'threads',
                'yaml-0.1']
  parts += {name: dependency(name, include_type: 'system')}
endforeach
parts += {'openssl': dependency('openssl', version: '>=3.0', include_type: 'system')}
# That of RHEL 9. With these, GLib warns of what came later, and not of what was deprecated later.
parts += {'glib-2.0': dependency('glib-2.0', version: '>=2.68', include_type: 'system')}
add_project_arguments('-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68', language: 'c')
# src/http/connection.c relies on how evhttp works inside.
foreach name : ['libevent_core', 'libevent_extra']
  parts += {name: dependency(name, version: ['>=2.1', '<2.2'], include_type: 'system')}
endforeach
parts += {
  # Its pkg-config file would add the library that holds the two above all over again.
  'libevent_openssl': compiler.find_library('event_openssl'),
  'm': compiler.find_library('m'),
}

subdir('proto')
subdir('src')

# berthd looks for its helpers beside itself, then in ../libexec/berth.
helper_dir = 'libexec/berth'
programs = {
  'berth': ['cli', 'src/cli', 'bin'],
  'berthd': ['daemon', 'src/daemon', 'bin'],
  'berth-copy': ['copy', 'src/libexec/copy', helper_dir],
  'berth-backup': ['backup', 'src/libexec/backup', helper_dir],
  'berth-expose': ['expose', 'src/libexec/expose', helper_dir],
  'berth-keeper': ['keeper', 'src/libexec/keeper', helper_dir],
  'berth-launch': ['launch', 'src/libexec/launch', helper_dir],
  'berth-thaw': ['thaw', 'src/libexec/thaw', helper_dir],
  'berth-csi-local': ['local', 'drivers/local', helper_dir],
  'berth-dra-host': ['host', 'drivers/host', helper_dir],
}
executables = {}
foreach name, program : programs
  executables += {name: executable(name, program[1] / 'main.c',
    dependencies: parts[program[0]], pie: true, install: true, install_dir: program[2])}
endforeach
# It runs inside images, which may have no C library.
executable('berth-pod', 'src/libexec/pod/main.c', 'src/libexec/pod/forward.c',
  include_directories: 'src', c_args: '-fPIE', link_args: '-static-pie',
  override_options: ['b_sanitize=none', 'b_pie=false'],
  install: true, install_dir: helper_dir)

subdir('packaging')
subdir('packaging/completions')
subdir('packaging/manual')
subdir('bench')

if get_option('tests')
  subdir('tests')
endif
