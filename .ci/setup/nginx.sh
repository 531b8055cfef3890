# For the manual's proxy. tests/support/nginx.py starts it on loopback.
test -x /usr/sbin/nginx || { apt-get update -qq && apt-get install -y -qq --no-install-recommends nginx; }
export TEST_NGINX=/usr/sbin/nginx
