# Prometheus, its promtool, and Alertmanager, which the tests start on loopback.
command -v prometheus >/dev/null || { apt-get update -qq && apt-get install -y -qq --no-install-recommends prometheus; }

# Unpacked and not installed, which would start it as a service.
alertmanager="${XDG_CACHE_HOME:-$HOME/.cache}/spanbook-ci/alertmanager"
export TEST_ALERTMANAGER="$alertmanager/usr/bin/prometheus-alertmanager"
[ -x "$TEST_ALERTMANAGER" ] || (
    mkdir -p "$alertmanager" && cd "$alertmanager" && apt-get update -qq &&
        apt-get download -qq prometheus-alertmanager && dpkg -x prometheus-alertmanager_*.deb .
)
# Debian's build looks for its templates only here.
[ -d /usr/share/prometheus/alertmanager ] || cp -r "$alertmanager/usr/share/prometheus" /usr/share/
