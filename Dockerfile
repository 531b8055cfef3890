FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/spanbook \
    && /opt/spanbook/bin/pip install --no-cache-dir "/source[clickhouse,grpc,oidc]"

FROM python:3.13-slim
COPY --from=build /opt/spanbook /opt/spanbook
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data spanbook \
    && install -d -o spanbook -g spanbook -m 0700 /data
ENV PATH=/opt/spanbook/bin:$PATH SPANBOOK_HOME=/data
USER 10001:10001
WORKDIR /data
# The journal holds what was acknowledged and is not in ClickHouse yet, so it must outlive the container.
VOLUME /data
EXPOSE 4317 4318
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 4318); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["spanbook"]
CMD ["serve", "--host", "0.0.0.0"]
