# From the root of a clone: docker build -f deploy/Dockerfile -t textcnn-serve:0.2.0 .
# Add --target cuda for a GPU. Any base with Python 3.11 to 3.14 and its venv module will do.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build-cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_CONSTRAINT=/source/constraints.txt
RUN python3 -m venv /opt/textcnn
COPY . /source
RUN /opt/textcnn/bin/pip install '/source[grpc,otel]'

# CUDA's libraries come as wheels, and the driver from the node, so the base stays the same.
FROM build-cpu AS build-cuda
RUN /opt/textcnn/bin/pip uninstall -y onnxruntime && /opt/textcnn/bin/pip install 'onnxruntime-gpu[cuda,cudnn]'

FROM ${BASE_IMAGE} AS runtime
ENV PATH=/opt/textcnn/bin:/usr/local/bin:/usr/bin:/bin \
    PYTHONDONTWRITEBYTECODE=1 \
    ORT_DISABLE_TELEMETRY=1 \
    TEXTCNN_HOST=::
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 8000
ENTRYPOINT ["textcnn"]
CMD ["serve"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/textcnn /opt/textcnn
ENV TEXTCNN_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here, and does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

FROM runtime AS cpu
COPY --from=build-cpu /opt/textcnn /opt/textcnn
