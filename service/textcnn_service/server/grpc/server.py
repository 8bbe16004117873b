"""The Open Inference Protocol over gRPC, on a worker's own event loop."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from http import HTTPStatus
from pathlib import Path
from typing import Any, cast
from weakref import WeakValueDictionary

import grpc
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from open_inference.grpc import protocol

from textcnn_model.errors import InvalidInputError, listing
from textcnn_service.schemas import MAX_BODY_BYTES
from textcnn_service.server import routes
from textcnn_service.server.context import RequestContext
from textcnn_service.server.core.service import InferenceService
from textcnn_service.server.errors import CallerLeftError, MalformedRequestError, StartError, TooSlowError
from textcnn_service.server.settings import CONNECTION_MAX_AGE, ServerSettings, address
from textcnn_service.server.tensors import NO_CLASSIFICATION, Input, TensorRequest, model_metadata, server_metadata

Call = Any  # grpc.aio's ServicerContext, which has no types.

_CODES: dict[int, grpc.StatusCode] = {
    HTTPStatus.BAD_REQUEST: grpc.StatusCode.INVALID_ARGUMENT,
    HTTPStatus.REQUEST_TIMEOUT: grpc.StatusCode.DEADLINE_EXCEEDED,
    HTTPStatus.UNAUTHORIZED: grpc.StatusCode.UNAUTHENTICATED,
    HTTPStatus.NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: grpc.StatusCode.RESOURCE_EXHAUSTED,
    HTTPStatus.UNPROCESSABLE_ENTITY: grpc.StatusCode.INVALID_ARGUMENT,
    HTTPStatus.TOO_MANY_REQUESTS: grpc.StatusCode.UNAVAILABLE,  # The one that clients retry.
}
_LOOP_ITERATIONS_PER_CALL = 8  # gRPC accepts one call at a time, and hands it between threads several times.
_MAX_INPUTS = 1000
_MAX_READERS, _MAX_READERS_PER_PEER = 4, 2
_READ_TURN_SECONDS = 1
_OPTIONS = {
    "grpc.max_receive_message_length": MAX_BODY_BYTES,
    "grpc.max_concurrent_streams": 256,
    "grpc.http.overload_protection": 0,  # Calls past that number wait at the caller, and are not dropped uncounted.
    "grpc.http2.bdp_probe": 0,  # Probing widens each call's window until megabytes of it arrive before we read.
    "grpc.keepalive_time_ms": 60_000,  # A frozen caller would otherwise hold its reply in memory for two hours.
    "grpc.so_reuseport": 1,  # Workers share the port, and the kernel shares out the connections.
}


class GrpcServer:
    def __init__(self, service: InferenceService) -> None:
        self._service, self._settings = service, service.settings
        self._scheme = "https" if service.settings.ssl_certfile else "http"
        self._server: Any = None
        self._readers = asyncio.Semaphore(_MAX_READERS)
        self._readers_by_peer: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def start(self) -> None:
        settings = self._settings
        # Stopping a gRPC server cancels the calls that are just arriving, and it has no other way to drain. So
        # connections get a maximum age that is shorter than the drain.
        age = min(max(settings.drain_seconds / 2 or CONNECTION_MAX_AGE, 1), CONNECTION_MAX_AGE)
        self._server = grpc.aio.server(options=[*_OPTIONS.items(), ("grpc.max_connection_age_ms", int(1000 * age))])
        # A stream of one message is a unary call on the wire. It lets us check the key before the message is read.
        handlers = {method: grpc.stream_unary_rpc_method_handler(self._handler(method)) for method in routes.GRPC}
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(routes.GRPC_SERVICE, handlers)])
        where = address(settings.host or "::", settings.grpc_port)
        try:
            if settings.ssl_certfile:
                self._server.add_secure_port(where, _credentials(settings, Path(settings.ssl_certfile)))
            else:
                self._server.add_insecure_port(where)
        except (RuntimeError, ValueError) as error:
            raise StartError(f"cannot serve gRPC on {where}; check --grpc-port, and any certificate") from error
        await self._server.start()

    async def stop(self, grace_seconds: float) -> None:
        if self._server:
            await self._server.stop(grace_seconds)

    def _handler(self, method: str) -> Callable[[Any, Call], Awaitable[bytes]]:
        """Check the key, read the message, and count the call."""
        service, route = self._service, routes.GRPC[method]
        message_type, reply_type = getattr(protocol, f"{method}Request"), getattr(protocol, f"{method}Response")

        async def handle(_: Any, call: Call) -> bytes:
            headers = {
                name.encode(): value.encode() for name, value in call.invocation_metadata() if type(value) is str
            }
            context = RequestContext(
                "POST", self._scheme, route, headers, route=route, loop_iterations_per_request=_LOOP_ITERATIONS_PER_CALL
            )
            # The task ends once the reply has been sent. A callback on `call` would make a reference cycle.
            task = cast(asyncio.Task[None], asyncio.current_task())
            task.add_done_callback(lambda _: service.memory.release(context))
            try:
                if service.keys:
                    service.keys.check(context)
                if method == "ModelInfer":
                    fields = await self._infer(await self._read(call, message_type), context)
                else:  # A health check needs no key, so its message is not read. It has no fields.
                    fields = self._status(
                        method, None if route in routes.OPEN else await self._read(call, message_type)
                    )
                reply: bytes = reply_type(**fields).SerializeToString()
                context.status = HTTPStatus.OK
                return reply
            except asyncio.CancelledError:
                context.status = service.reporting.failure(context, CallerLeftError())[0]
                raise
            except Exception as error:
                # Not `call.abort`: gRPC keeps its exception, whose traceback holds the request, in a reference cycle.
                context.status, message = service.reporting.failure(context, error)
                call.set_code(_CODES.get(context.status, grpc.StatusCode.INTERNAL))
                call.set_details(message)
                return b""
            finally:
                service.reporting.finish(context)

        return handle

    async def _read(self, call: Call, message_type: Any) -> Any:
        """A message's size is known only once it is in memory, so only a few are read at once."""
        try:
            async with asyncio.timeout(self._settings.timeout):
                with ExitStack() as turn:
                    own = self._readers_by_peer.setdefault(call.peer(), asyncio.Semaphore(_MAX_READERS_PER_PEER))
                    for readers in (own, self._readers):  # One caller's backlog must not be ahead of other callers.
                        await readers.acquire()
                        turn.callback(readers.release)
                    # After a second, a slow sender stops counting towards the limit, and its read goes on.
                    turn.callback(asyncio.get_running_loop().call_later(_READ_TURN_SECONDS, turn.close).cancel)
                    message = await call.read()
            return message_type.FromString(message)
        except TimeoutError:
            raise TooSlowError(self._settings.timeout) from None
        except (DecodeError, TypeError):
            raise MalformedRequestError(f"the call does not hold a {message_type.__name__}") from None

    def _status(self, method: str, message: Any) -> dict[str, Any]:
        """The reply to any call but ModelInfer."""
        if method == "ServerLive":
            return {"live": True}
        if method == "ServerMetadata":
            return server_metadata()
        if method != "ServerReady":
            classifier = self._service.classifier(message.name, message.version)
            if method == "ModelMetadata":
                return model_metadata(classifier)
        return {"ready": not self._service.is_draining}

    async def _infer(self, message: protocol.ModelInferRequest, context: RequestContext) -> dict[str, Any]:
        context.model, context.wanted_version, request_id = message.model_name, message.model_version, message.id
        config = self._service.classifier(context.model, context.wanted_version).config
        if any("classification" in each.parameters for each in message.outputs):
            raise InvalidInputError(NO_CLASSIFICATION)
        # Outputs are always raw, as tritonclient reads no other kind of float.
        request = TensorRequest(
            _inputs(message), {each.name: True for each in message.outputs}, True, _threshold(message), config
        )
        del message  # It holds a copy of the texts.
        parts = await self._service.infer(request, context)
        return {
            "model_name": context.model,
            "model_version": context.version,
            "id": request_id,
            "outputs": request.outputs(),
            "raw_output_contents": map(b"".join, zip(*parts, strict=True)),
        }


def _inputs(request: protocol.ModelInferRequest) -> list[Input]:
    raw = request.raw_input_contents
    if max(len(request.inputs), len(request.outputs)) > _MAX_INPUTS or len(raw) not in (0, len(request.inputs)):
        raise InvalidInputError("send one input for a text or for each of its fields, all of them raw or none")
    contents = raw or [each.contents.bytes_contents for each in request.inputs]
    return [
        Input(each.name, each.datatype, each.shape, data) for each, data in zip(request.inputs, contents, strict=True)
    ]


def _threshold(request: protocol.ModelInferRequest) -> float | None:
    parameter = request.parameters.get("threshold")
    if not (kind := parameter and parameter.WhichOneof("parameter_choice")):
        return None
    value = getattr(parameter, kind)
    try:
        return float(str(value))  # Some clients can send only strings and integers.
    except ValueError:
        raise InvalidInputError(f"threshold must be a number, not {listing([value])}") from None


def _credentials(settings: ServerSettings, certificate: Path) -> Any:
    key = Path(settings.ssl_keyfile or certificate)
    authorities = Path(settings.ssl_ca_certs).read_bytes() if settings.ssl_ca_certs else None
    return grpc.ssl_server_credentials(
        [(key.read_bytes(), certificate.read_bytes())], authorities, settings.ssl_cert_reqs == ssl.CERT_REQUIRED
    )
