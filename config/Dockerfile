# Untested: this image has been neither built nor run.
# From the root of the repository: docker build --file config/Dockerfile --tag streamproc .
# That image runs a worker. With --target serve, it runs `serve`.

# Not slim, since the kernel needs a C compiler.
FROM python:3.12 AS build
COPY pyproject.toml hatch_build.py README.md LICENSE /source/
COPY streamproc /source/streamproc
RUN python -m venv /opt/streamproc && /opt/streamproc/bin/pip install --no-cache-dir /source

FROM python:3.12-slim AS base
COPY --from=build /opt/streamproc /opt/streamproc
RUN useradd --uid 10001 --user-group streamproc \
    && install --directory --owner streamproc --group streamproc /var/lib/streamproc
ENV PATH=/opt/streamproc/bin:$PATH
USER 10001:10001
# No shell in between, so that SIGTERM and SIGHUP reach the process.
ENTRYPOINT ["streamproc"]
EXPOSE 6066

FROM base AS serve
# The only copy of the graph.
VOLUME /var/lib/streamproc
CMD ["serve", "--config", "/etc/streamproc/serve.toml", "--state", "/var/lib/streamproc/state", "--bind", "0.0.0.0"]

# Last, so that it is built when no target is given.
FROM base AS worker
CMD ["worker", "--config", "/etc/streamproc/fleet.toml", "--state", "/var/lib/streamproc/state"]
