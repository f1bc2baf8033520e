protobuf_c = dependency('libprotobuf-c')
protoc = find_program('protoc')
plugin = find_program('protoc-gen-c')

proto_sources = []
proto_headers = []
foreach name : ['etcd', 'watch', 'store', 'upkeep', 'rescue', 'holds', 'sync', 'backup']
  generated = custom_target(
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc, '--plugin=protoc-gen-c=' + plugin.full_path(), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
  )
  proto_sources += generated
  proto_headers += generated[1]
endforeach

proto = declare_dependency(
  link_with: static_library('proto', proto_sources, dependencies: protobuf_c),
  sources: proto_headers,
  dependencies: protobuf_c,
)
