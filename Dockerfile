# The service and model workers: docker build -t tilewright .
# An NPU worker:                 docker build -t tilewright-npu --target npu .
ARG CANN_IMAGE=ascendai/cann:8.5.0-910b-ubuntu22.04-py3.11

FROM python:3.11-slim AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /dist /source && cp /source/constraints.txt /dist

# torch_npu goes into the image's own Python and Tilewright into a venv, so neither pins the other.
# The CANN image's entry point sets CANN's environment, and then runs the command.
FROM ${CANN_IMAGE} AS npu
# This release goes with CANN 8.5. It imports yaml and numpy without declaring them.
ARG TORCH_NPU=torch_npu==2.9.0
# On x86-64 it needs a CPU build of torch, which only PyTorch's own index has.
ARG TORCH_INDEX=
RUN if [ "$(uname -m)" = x86_64 ] && [ -z "${TORCH_INDEX}" ]; then \
        echo "On x86-64, set TORCH_INDEX to PyTorch's index of CPU builds: see docs/npu.md." >&2; exit 1; \
    fi \
    && pip install --no-cache-dir ${TORCH_INDEX:+--extra-index-url "${TORCH_INDEX}"} "${TORCH_NPU}" pyyaml numpy \
    && ln -s "$(command -v python3)" /usr/local/bin/npu-python
COPY --from=wheel /dist /dist
RUN python3 -m venv /opt/tilewright \
    && env -u PYTHONPATH /opt/tilewright/bin/pip install --no-cache-dir --constraint /dist/constraints.txt \
        "$(echo /dist/*.whl)[postgres]" \
    && ln -s /opt/tilewright/bin/tilewright /usr/local/bin/tilewright
WORKDIR /data
CMD ["tilewright", "worker", "--runner", "npu", "--python", "/usr/local/bin/npu-python"]

FROM python:3.11-slim AS app
COPY --from=wheel /dist /dist
RUN pip install --no-cache-dir --constraint /dist/constraints.txt "$(echo /dist/*.whl)[postgres]" \
    && useradd --create-home --home-dir /data tilewright
USER tilewright
WORKDIR /data
EXPOSE 8000
CMD ["tilewright", "serve", "--host", "0.0.0.0"]
