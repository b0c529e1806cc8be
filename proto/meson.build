# Newer releases of protobuf-c have only the plugin, protoc-gen-c, which protoc runs.
protoc = find_program('protoc-c', 'protoc')

generated_sources = []
generated_headers = []
foreach file : run_command(list_sources, '.', '*.proto', check: true).stdout().split()
  generated = custom_target(
    input: file,
    output: ['@BASENAME@.pb-c.c', '@BASENAME@.pb-c.h'],
    command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'])
  generated_sources += generated[0]
  generated_headers += generated[1]
endforeach

parts += {'proto': declare_dependency(
  link_with: static_library('proto', generated_sources, generated_headers,
    dependencies: parts['libprotobuf-c']),
  sources: generated_headers,
  include_directories: include_directories('..'),
  dependencies: parts['libprotobuf-c'])}
