# The service and model workers: docker build -t tilewright .
# An NPU worker:                 docker build -t tilewright-npu --target npu .
ARG CANN_IMAGE=ascendai/cann:8.5.0-910b-ubuntu22.04-py3.11

FROM python:3.11-slim AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /dist /source && cp /source/constraints.txt /dist

FROM python:3.11-slim AS app
COPY --from=wheel /dist /dist
ENV NUMBA_CACHE_DIR=/var/cache/tilewright
RUN pip install --no-cache-dir --constraint /dist/constraints.txt "$(echo /dist/*.whl)[postgres]" \
    && useradd --create-home --home-dir /data tilewright \
    && install --directory --owner tilewright "${NUMBA_CACHE_DIR}"
USER tilewright
WORKDIR /data
# This spares each container the cost model's compile. On another kind of processor it is compiled again.
RUN python -c 'from tuner.cost_model import CostModel; CostModel().warm_up()'
EXPOSE 8000
CMD ["tilewright", "serve", "--host", "0.0.0.0"]

# torch_npu goes into the image's own Python and Tilewright into a venv, so neither pins the other.
# The CANN image's entry point sets CANN's environment, and then runs the command.
FROM ${CANN_IMAGE} AS npu
# This release goes with CANN 8.5. It imports yaml and numpy without declaring them.
ARG TORCH_NPU=torch_npu==2.9.0
# On x86-64 it needs a CPU build of torch, which only PyTorch's own index has. Without that the build goes on,
# since some builders build every stage, and this image's worker says what is missing when it starts.
ARG TORCH_INDEX=
RUN if pip install --no-cache-dir ${TORCH_INDEX:+--extra-index-url "${TORCH_INDEX}"} "${TORCH_NPU}" pyyaml numpy; then \
        ln -s "$(command -v python3)" /usr/local/bin/npu-python; \
    elif [ "$(uname -m)" = x86_64 ] && [ -z "${TORCH_INDEX}" ]; then \
        hint="This image has no torch_npu. On x86-64, build it with TORCH_INDEX set: see docs/npu.md."; \
        echo "${hint}" >&2; \
        printf '#!/bin/sh\necho "%s" >&2\nexit 1\n' "${hint}" > /usr/local/bin/npu-python \
            && chmod +x /usr/local/bin/npu-python; \
    else \
        exit 1; \
    fi
COPY --from=wheel /dist /dist
ENV NUMBA_CACHE_DIR=/var/cache/tilewright
RUN python3 -m venv /opt/tilewright \
    && env -u PYTHONPATH /opt/tilewright/bin/pip install --no-cache-dir --constraint /dist/constraints.txt \
        "$(echo /dist/*.whl)[postgres]" \
    && env -u PYTHONPATH /opt/tilewright/bin/python -c 'from tuner.cost_model import CostModel; CostModel().warm_up()' \
    && ln -s /opt/tilewright/bin/tilewright /usr/local/bin/tilewright
WORKDIR /data
CMD ["tilewright", "worker", "--runner", "npu", "--python", "/usr/local/bin/npu-python"]

# The last stage is what a build with no target gives.
FROM app
