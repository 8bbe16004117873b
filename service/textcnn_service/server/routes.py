"""Every route, as metrics, logs and traces name it."""

PREDICT, PREDICT_NAMED = "/predict", "/models/{name}/predict"
HUGGING_FACE = "/models/{name}"  # With GET, it describes the model.
V1_MODEL = "/v1/models/{name}"
V1_PREDICT, V1_EXPLAIN = f"{V1_MODEL}:predict", f"{V1_MODEL}:explain"
V2_MODEL = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")
V2_INFER, V2_READY = (tuple(f"{model}/{verb}" for model in V2_MODEL) for verb in ("infer", "ready"))
GRPC_SERVICE = "inference.GRPCInferenceService"
GRPC = {
    method: f"/{GRPC_SERVICE}/{method}"
    for method in ("ModelInfer", "ModelMetadata", "ModelReady", "ServerMetadata", "ServerLive", "ServerReady")
}

# Probes and scrapes. They need no key, and are neither logged nor traced.
OPEN = frozenset(
    {
        "/healthz",
        "/readyz",
        "/metrics",
        "/",
        "/v2/health/live",
        "/v2/health/ready",
        GRPC["ServerLive"],
        GRPC["ServerReady"],
    }
)
ROUTES = (
    *(PREDICT, PREDICT_NAMED, HUGGING_FACE, V1_PREDICT, V1_EXPLAIN, *V2_INFER),
    *("/models", "/v1/models", V1_MODEL, "/v2", *V2_MODEL, *V2_READY),
    *sorted({*OPEN, *GRPC.values()}),
    *("/ui", "/ui/{file}", "/docs", "/openapi.json", "other"),
)
