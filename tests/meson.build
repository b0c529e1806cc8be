test_environment = {
  # LeakSanitizer sees nothing that GLib's slice allocator holds.
  'G_SLICE': 'always-malloc',
  'G_DEBUG': 'fatal-criticals',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
}

subdir('unit')
foreach suite : ['sim', 'fuzz']
  if fs.exists(suite / 'meson.build')
    subdir(suite)
  endif
endforeach
