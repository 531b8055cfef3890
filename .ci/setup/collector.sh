command -v npm >/dev/null || { apt-get update -qq && apt-get install -y -qq --no-install-recommends npm; }

node_exporter="${XDG_CACHE_HOME:-$HOME/.cache}/spanbook-ci/node-exporter"
export TEST_NODE_EXPORTER="$node_exporter/node_modules"
[ -d "$TEST_NODE_EXPORTER/@opentelemetry/exporter-trace-otlp-http" ] || npm install --silent --prefix "$node_exporter" \
    @opentelemetry/api@1.9 @opentelemetry/sdk-trace-base@2.12 @opentelemetry/exporter-trace-otlp-http@0.223
