# Build from the repository's root: docker build -f docker/Dockerfile -t ivr-verify .
# This image has the C compiler for pocketsphinx, which has no wheel for Python 3.14.
FROM python:3.14-trixie AS build
RUN python -m venv /opt/ivr
COPY requirements.txt /source/
RUN /opt/ivr/bin/pip install --no-cache-dir --no-deps --only-binary :all: --no-binary pocketsphinx \
    --requirement /source/requirements.txt
COPY pyproject.toml README.md LICENSE /source/
COPY dialplans /source/dialplans
COPY engine /source/engine
COPY ivr /source/ivr
RUN /opt/ivr/bin/pip install --no-cache-dir --no-deps /source

FROM python:3.14-slim-trixie
RUN useradd --uid 10001 --no-create-home --home-dir /tmp ivr \
    && install -d -o ivr -g ivr -m 700 /data /keys /cache
COPY --from=build /opt/ivr /opt/ivr
# The installed package is read-only, so numba must keep what it compiles elsewhere. The hub's client does too.
ENV PATH=/opt/ivr/bin:$PATH \
    IVR_DATA=/data \
    IVR_KEY_FILE=/keys/master.key \
    IVR_LOG_JSON=true \
    HF_HOME=/cache/huggingface \
    NUMBA_CACHE_DIR=/cache
USER 10001
VOLUME ["/data", "/keys", "/cache"]
# A published port cannot reach the container's loopback, so a node that listens only there is not healthy.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-I", "-c", "import http.client as h, os, socket; c = h.HTTPConnection(os.environ.get('HEALTH_AT') or socket.gethostname() + ':8080'); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["ivr"]
# This stops with a message unless IVR_ALLOW names the switches. HTTP needs an API key on any address.
CMD ["serve", "--sip", "0.0.0.0:5060", "--http", "0.0.0.0:8080", "--audiosocket", "0.0.0.0:9092"]
