# Any base with Python and pip will do.
ARG BASE_IMAGE=python:3.12-slim-bookworm
FROM ${BASE_IMAGE}

ARG VERSION
ARG PIP_INDEX_URL
# The exact package builds, where a study is reproduced. The installers read this variable.
ARG ENGINEBENCH_PINS
# enginebench adds its installers, and the building machine's CA bundle, to the build context.
COPY install.py from_conda_forge.py from_debian.py host-ca.crt /opt/build/
RUN export SSL_CERT_FILE=/opt/build/host-ca.crt PIP_CERT=/opt/build/host-ca.crt \
    && python3 -m pip install --no-cache-dir --target /opt/build/tools py-rattler==0.30.0 \
    && PYTHONPATH=/opt/build/tools python3 /opt/build/install.py "${VERSION}" /opt/gguf-converter \
    && rm -rf /opt/build /root/.cache

ENV PATH=/opt/gguf-converter/bin:/usr/local/bin:/usr/bin:/bin
ENTRYPOINT []
