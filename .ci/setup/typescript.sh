# The AI SDK and `openai` need a newer Node than Debian's, and this one also runs TypeScript.
export TEST_TYPESCRIPT="${XDG_CACHE_HOME:-$HOME/.cache}/spanbook-ci/typescript"
[ -x "$TEST_TYPESCRIPT/node/bin/node" ] || micromamba create -yq -p "$TEST_TYPESCRIPT/node" -c conda-forge nodejs=24
[ -d "$TEST_TYPESCRIPT/node_modules/openai" ] || PATH="$TEST_TYPESCRIPT/node/bin:$PATH" npm install --silent \
    --prefix "$TEST_TYPESCRIPT" @opentelemetry/api@1.9 @opentelemetry/sdk-node@0.223 \
    ai@7 @ai-sdk/openai@4 @ai-sdk/otel@1 zod@4 openai@7 @arizeai/openinference-instrumentation-openai@4
