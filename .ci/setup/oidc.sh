# A certified OpenID provider to sign in with. It needs a newer Node than Debian's.
export TEST_OIDC="${XDG_CACHE_HOME:-$HOME/.cache}/spanbook-ci/oidc"
[ -x "$TEST_OIDC/node/bin/node" ] || micromamba create -yq -p "$TEST_OIDC/node" -c conda-forge nodejs=24
[ -d "$TEST_OIDC/node_modules/oidc-provider" ] || PATH="$TEST_OIDC/node/bin:$PATH" npm install --silent \
    --prefix "$TEST_OIDC" oidc-provider@9
