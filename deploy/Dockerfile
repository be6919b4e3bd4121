# Any Debian image with Python 3.11 or later and venv will do.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# With 1, pip sees only the wheels that deploy/offline.sh downloaded.
ARG PIP_NO_INDEX=0
ENV PIP_FIND_LINKS=/wheels PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY deploy/wheels /wheels
COPY pyproject.toml deploy/requirements.py ./
# The libraries come first, so that a change to the code does not install them again.
RUN python3 -m venv /opt/fewbits \
    && python3 requirements.py dependencies > requirements.txt \
    && /opt/fewbits/bin/pip install --quiet --requirement requirements.txt \
    && find /opt/fewbits -type d \( -name tests -o -path '*/pyarrow/include' \) -prune -exec rm -r {} +
COPY . .
RUN /opt/fewbits/bin/pip install --quiet --no-deps . \
    && /opt/fewbits/bin/pip uninstall --quiet --yes pip setuptools \
    && install -m 755 deploy/start.sh /opt/fewbits/bin/start \
    && install -m 644 deploy/mosquitto.conf deploy/survey.toml deploy/packet_device.py /opt/fewbits/

FROM ${BASE}
RUN command -v mosquitto || { apt-get update && apt-get install --yes --no-install-recommends mosquitto openssl \
    && rm -r /var/lib/apt/lists/*; }
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --no-create-home --home-dir /state fewbits \
    && install -d -o fewbits -g fewbits -m 700 /state /login /invite /analyst
COPY --from=build /opt/fewbits /opt/fewbits
ENV PATH=/opt/fewbits/bin:$PATH OPENBLAS_NUM_THREADS=1
USER 10001
WORKDIR /state
ENTRYPOINT ["fewbits"]
