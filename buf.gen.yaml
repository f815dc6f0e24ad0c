version: v2
clean: true
plugins:
  - {local: [go, tool, protoc-gen-go], out: gen, opt: paths=source_relative}
  - {local: [go, tool, protoc-gen-go-grpc], out: gen, opt: paths=source_relative}
  - {local: [go, run, ./internal/tools/protoc-gen-openapi], out: gen, strategy: all}
