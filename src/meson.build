# The folders from the bottom up, each with what it uses. Every one is a static library.
# scripts/check-includes holds each folder's #include lines to this table.
folders = {
  'base': ['glib-2.0', 'jansson'],
  'os': ['base'],
  'document': ['base', 'os', 'yaml-0.1', 'm'],
  'cdi': ['base', 'os', 'document'],
  'manifest': ['base', 'os', 'document'],
  'libexec/expose': ['base', 'os'],
  'libexec/copy': ['base', 'os', 'libarchive'],
  'libexec/backup': ['base', 'os', 'libexec/expose'],
  'libexec/keeper': [],
  'libexec/thaw': [],
  'libexec/pod': [],
  'loop': ['base', 'os', 'libevent_core', 'threads'],
  'rpc': ['base', 'os', 'loop', 'proto', 'libnghttp2', 'libevent_openssl', 'openssl'],
  'http': ['base', 'os', 'loop', 'libevent_extra', 'libevent_openssl', 'openssl'],
  'store': ['base', 'os', 'loop', 'rpc', 'proto', 'sqlite3', 'openssl'],
  'supervisor': ['base', 'os', 'cdi', 'loop', 'store', 'libexec/pod'],
  'object': ['base', 'os', 'loop', 'store'],
  'csi': ['base', 'os', 'loop', 'rpc', 'proto'],
  'plugin': ['base', 'os', 'loop', 'rpc', 'proto', 'store', 'csi', 'supervisor'],
  'cluster': ['base', 'os', 'loop', 'store'],
  'catalog': ['base', 'os', 'loop', 'store', 'csi', 'cluster'],
  'volume': ['base', 'os', 'loop', 'store', 'csi', 'plugin', 'cluster', 'catalog'],
  'mount': ['base', 'os', 'loop', 'store', 'csi', 'plugin', 'cluster', 'catalog'],
  'device': ['base', 'os', 'cdi', 'loop', 'rpc', 'proto', 'store', 'object', 'plugin', 'm'],
  'workload': ['base', 'os', 'loop', 'store', 'csi', 'plugin', 'cluster', 'catalog', 'mount', 'device',
               'libexec/expose', 'libexec/keeper'],
  'copies': ['base', 'os', 'loop', 'store', 'csi', 'plugin', 'cluster', 'catalog', 'volume', 'mount',
             'workload'],
  'request': ['base', 'os', 'loop', 'store', 'csi', 'plugin', 'cluster', 'catalog', 'volume', 'mount'],
  'kube': ['base', 'os', 'loop', 'rpc', 'http', 'proto', 'store', 'object', 'openssl'],
  'engine': ['base', 'os', 'loop', 'http', 'store', 'csi', 'plugin', 'cluster', 'catalog', 'volume',
             'mount', 'workload'],
  'schedule': ['base', 'os', 'loop', 'store', 'csi', 'plugin', 'cluster', 'catalog', 'volume', 'workload',
               'copies', 'libexec/backup'],
  'view': ['base', 'os', 'loop', 'store', 'csi', 'plugin', 'supervisor', 'cluster', 'catalog', 'volume',
           'mount', 'device', 'workload', 'engine', 'schedule'],
  'kubeview': ['base', 'os', 'loop', 'store', 'csi', 'plugin', 'supervisor', 'cluster', 'catalog',
               'object', 'mount', 'device', 'workload', 'view', 'kube', 'libexec/pod', 'openssl'],
  'alerts': ['base', 'os', 'loop', 'store', 'catalog', 'mount', 'request', 'view'],
  'api': ['base', 'os', 'loop', 'http', 'store', 'csi', 'plugin', 'cluster', 'catalog', 'volume', 'mount',
          'object', 'device', 'workload', 'copies', 'request', 'view', 'kube', 'supervisor', 'engine', 'schedule'],
  'metrics': ['base', 'os', 'loop', 'rpc', 'http', 'store', 'csi', 'plugin', 'cluster', 'catalog',
              'mount', 'device', 'workload', 'view', 'api', 'volume', 'schedule'],
  'web': ['base', 'os', 'loop', 'http', 'store', 'csi', 'plugin', 'cluster', 'catalog', 'device',
          'request', 'schedule', 'view'],
  'daemon': ['base', 'os', 'loop', 'rpc', 'http', 'store', 'csi', 'plugin', 'cluster', 'catalog',
             'volume', 'mount', 'object', 'device', 'workload', 'kube', 'engine', 'api', 'metrics',
             'supervisor', 'view', 'kubeview', 'alerts', 'schedule', 'web'],
  'libexec/launch': [],
  '../drivers/local': ['base', 'os', 'loop', 'rpc', 'proto', 'csi', 'libexec/thaw'],
  'cli': ['base', 'os', 'document', 'cdi', 'manifest', 'libexec/expose', 'smartcols', 'yaml-0.1'],
  '../drivers/host': ['base', 'os', 'document', 'cdi', 'loop', 'rpc', 'proto', 'libevent_extra',
                      'libevent_openssl', 'openssl'],
}

# Meson follows every path through dependencies that nest, which takes minutes for this table. So
# each folder gets a flat list of all that it reaches, with each name once.
includes = include_directories('.', '..')
reached = {}
archives = {}
foreach folder, uses : folders
  names = []
  foreach use : uses
    foreach each : [fs.name(use)] + reached.get(fs.name(use), [])
      names += each in names ? [] : [each]
    endforeach
  endforeach
  lower = []
  outside = []
  foreach each : names
    lower += archives.get(each, [])
    outside += each in archives ? [] : [parts[each]]
  endforeach

  name = fs.name(folder)
  sources = run_command(list_sources, folder, '*.c', check: true).stdout().split()
  own = []
  if sources.length() > 0
    own += static_library(name, sources, include_directories: includes, dependencies: outside)
  endif
  reached += {name: names}
  archives += {name: own}
  parts += {name: declare_dependency(
    link_with: own + lower, include_directories: includes, dependencies: outside)}
endforeach
