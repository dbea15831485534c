# Untested: this image has been neither built nor run.
# From the root of the repository: docker build --file config/Dockerfile --tag streamproc .

# Not slim, since the kernel needs a C compiler.
FROM python:3.12 AS build
COPY pyproject.toml hatch_build.py README.md LICENSE /source/
COPY streamproc /source/streamproc
RUN python -m venv /opt/streamproc && /opt/streamproc/bin/pip install --no-cache-dir /source

FROM python:3.12-slim
COPY --from=build /opt/streamproc /opt/streamproc
RUN useradd --uid 10001 --user-group streamproc \
    && install --directory --owner streamproc --group streamproc /var/lib/streamproc
ENV PATH=/opt/streamproc/bin:$PATH
USER 10001:10001
# No shell in between, so that SIGTERM reaches the worker.
ENTRYPOINT ["streamproc"]
CMD ["worker", "--config", "/etc/streamproc/fleet.toml", "--state", "/var/lib/streamproc/state"]
