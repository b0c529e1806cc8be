test_environment = {
  # LeakSanitizer sees nothing that GLib's slice allocator holds.
  'G_SLICE': 'always-malloc',
  'G_DEBUG': 'fatal-criticals',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
}

subdir('unit')
subdir('sim')
subdir('fuzz')
