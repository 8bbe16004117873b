"""The Open Inference Protocol over gRPC, on a worker's own event loop."""

import asyncio
import os
import ssl
import sys
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any, cast

import grpc
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from open_inference.grpc import protocol

from textcnn_model.errors import InvalidInputError, listing
from textcnn_service.schemas import MAX_BODY_BYTES
from textcnn_service.server import routes
from textcnn_service.server.context import RequestContext
from textcnn_service.server.core.keys import Keys
from textcnn_service.server.core.models import Models, check_version
from textcnn_service.server.errors import CallerLeftError, MalformedRequestError, StartError, TooSlowError
from textcnn_service.server.http.body import MemoryLimiter
from textcnn_service.server.settings import CONNECTION_MAX_AGE, ServerSettings, address
from textcnn_service.server.telemetry.reporting import Reporting
from textcnn_service.server.tensors import (
    NO_CLASSIFICATION,
    Input,
    TensorCall,
    model_metadata,
    server_metadata,
)

Context = Any  # grpc.aio's, which has no types.
Answer = Callable[[Any, RequestContext], Awaitable[Any]]

_CODES: dict[int, grpc.StatusCode] = {
    HTTPStatus.BAD_REQUEST: grpc.StatusCode.INVALID_ARGUMENT,
    HTTPStatus.REQUEST_TIMEOUT: grpc.StatusCode.DEADLINE_EXCEEDED,
    HTTPStatus.UNAUTHORIZED: grpc.StatusCode.UNAUTHENTICATED,
    HTTPStatus.NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: grpc.StatusCode.RESOURCE_EXHAUSTED,
    HTTPStatus.UNPROCESSABLE_ENTITY: grpc.StatusCode.INVALID_ARGUMENT,
    HTTPStatus.TOO_MANY_REQUESTS: grpc.StatusCode.UNAVAILABLE,  # The one that clients retry.
}
_TURNS_TO_TAKE_IN_A_CALL = 8
_MAX_TURNS = 100
_MAX_INPUTS = 1000
_MAX_READERS = 4
_READ_TURN_SECONDS = 1
_OPTIONS = {
    "grpc.max_receive_message_length": MAX_BODY_BYTES,
    "grpc.max_concurrent_streams": 256,
    "grpc.http.overload_protection": 0,  # Calls past that number wait at the caller, and are not dropped uncounted.
    "grpc.http2.bdp_probe": 0,  # Probing widens each call's window until megabytes of it arrive before we read.
    "grpc.so_reuseport": 1,  # Workers share the port, and the kernel shares out the connections.
}


class GrpcServer:
    def __init__(
        self,
        models: Models,
        budget: MemoryLimiter,
        keys: Keys | None,
        reporting: Reporting,
        is_draining: Callable[[], bool],
        settings: ServerSettings,
    ) -> None:
        self._models, self._budget, self._keys, self._reporting = models, budget, keys, reporting
        self._settings, self._is_draining = settings, is_draining
        self._scheme = "https" if settings.ssl_certfile else "http"
        self._server: Any = None
        self._gathered: asyncio.Event | None = None
        self._turns_left = 0
        self._readers = asyncio.Semaphore(_MAX_READERS)

    async def start(self) -> None:
        settings = self._settings
        # gRPC can tell a connection to leave only by its age, or by stopping, which cancels calls that are just
        # arriving. So none may last long enough to outlive a drain.
        age = (
            min(max(settings.drain_seconds / 2, 1), CONNECTION_MAX_AGE)
            if settings.drain_seconds
            else CONNECTION_MAX_AGE
        )
        self._server = grpc.aio.server(options=[*_OPTIONS.items(), ("grpc.max_connection_age_ms", int(1000 * age))])
        answers: dict[str, Answer] = {
            "ServerLive": self._live,
            "ServerReady": self._ready,
            "ServerMetadata": self._metadata,
            "ModelReady": self._model_ready,
            "ModelMetadata": self._model_metadata,
            "ModelInfer": self._infer,
        }
        # A stream of one message is a unary call on the wire. It lets us check the key before the message is read.
        handlers = {
            method: grpc.stream_unary_rpc_method_handler(self._guarded(method, answer))
            for method, answer in answers.items()
        }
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

    def _guarded(self, method: str, answer: Answer) -> Callable[[Any, Context], Awaitable[bytes]]:
        """What `App` does for a request over HTTP."""
        route, request_type = routes.GRPC[method], getattr(protocol, f"{method}Request")

        async def handle(_: Any, context: Context) -> bytes:
            headers = [
                (name.encode(), value.encode())
                for name, value in context.invocation_metadata()
                if isinstance(value, str)
            ]
            exchange = RequestContext("POST", self._scheme, route, headers)
            exchange.route = route
            # The task ends once the reply has been sent. A callback on `context` would keep the request in a cycle.
            task = cast(asyncio.Task[None], asyncio.current_task())
            task.add_done_callback(lambda _: self._budget.resize(exchange, 0))
            try:
                if self._keys:
                    self._keys.check(exchange)
                reply: bytes = (await answer(await self._read(context, request_type), exchange)).SerializeToString()
                exchange.status = HTTPStatus.OK
                return reply
            except asyncio.CancelledError:
                exchange.status = self._reporting.failure(exchange, CallerLeftError())[0].status
                raise
            except Exception as error:
                # Not `context.abort`: gRPC keeps its exception, whose traceback holds the request, in a cycle.
                refusal, message = self._reporting.failure(exchange, error)
                exchange.status = refusal.status
                context.set_code(_CODES.get(refusal.status, grpc.StatusCode.INTERNAL))
                context.set_details(message)
                return b""
            finally:
                self._reporting.finish(exchange)

        return handle

    async def _read(self, context: Context, request_type: Any) -> Any:
        """A message's size is known only once it is in memory, so only a few are read at once."""
        try:
            async with asyncio.timeout(self._settings.timeout):
                await self._readers.acquire()
                # A slow sender gives up its turn, and goes on sending.
                loop = asyncio.get_running_loop()
                turn = loop.create_future()
                turn.add_done_callback(lambda _: self._readers.release())
                timer = loop.call_later(_READ_TURN_SECONDS, turn.cancel)
                try:
                    message = await context.read()
                finally:
                    timer.cancel()
                    turn.cancel()
        except TimeoutError:
            raise TooSlowError(f"the request did not finish arriving within {self._settings.timeout:g} s") from None
        try:
            return request_type.FromString(message)
        except (DecodeError, TypeError):
            raise MalformedRequestError(f"the call does not hold a {request_type.__name__}") from None

    async def _live(self, *_: object) -> protocol.ServerLiveResponse:
        return protocol.ServerLiveResponse(live=True)

    async def _ready(self, *_: object) -> protocol.ServerReadyResponse:
        return protocol.ServerReadyResponse(ready=not self._is_draining())

    async def _metadata(self, *_: object) -> protocol.ServerMetadataResponse:
        return protocol.ServerMetadataResponse(**server_metadata())

    async def _model_ready(self, request: protocol.ModelReadyRequest, _: RequestContext) -> protocol.ModelReadyResponse:
        self._models.classifier(request.name, request.version)
        return protocol.ModelReadyResponse(ready=not self._is_draining())

    async def _model_metadata(
        self, request: protocol.ModelMetadataRequest, _: RequestContext
    ) -> protocol.ModelMetadataResponse:
        return protocol.ModelMetadataResponse(**model_metadata(self._models.classifier(request.name, request.version)))

    async def _infer(
        self, request: protocol.ModelInferRequest, exchange: RequestContext
    ) -> protocol.ModelInferResponse:
        exchange.model = name = request.model_name
        classifier = self._models.classifier(name, request.model_version)
        inputs = _inputs(request)
        outputs = {each.name: True for each in request.outputs}
        if any("classification" in each.parameters for each in request.outputs):
            raise InvalidInputError(NO_CLASSIFICATION)
        # Always raw, as tritonclient reads no other kind of float.
        call = TensorCall(inputs, outputs, True, _threshold(request), classifier)
        exchange.job = job = call.job_for(classifier, caller_left=lambda: False)  # gRPC cancels this task instead.
        self._budget.reserve(exchange, call.bytes_needed(job, self._models.batcher(name).reply_size))
        version, request_id = request.model_version, request.id
        del request, inputs  # Each holds a copy of the texts.
        await self._let_others_in()
        parts = await self._models.batcher(name).answer(job, call.pack)
        check_version(version, job.version)
        return protocol.ModelInferResponse(
            model_name=name,
            model_version=job.version,
            id=request_id,
            outputs=call.outputs(),
            raw_output_contents=[b"".join(part[index] for part in parts) for index in range(len(call.is_raw))],
        )

    async def _let_others_in(self) -> None:
        """gRPC takes in one call at a time, over several turns of the loop and of a thread of its own.

        Unless it is given those turns before the model takes the core, no two calls ever share a batch.
        """
        self._turns_left = _TURNS_TO_TAKE_IN_A_CALL
        if self._gathered is None:
            self._gathered = asyncio.Event()
            asyncio.get_running_loop().call_soon(self._give_a_turn, self._gathered, _MAX_TURNS)
        await self._gathered.wait()

    def _give_a_turn(self, gathered: asyncio.Event, most: int) -> None:
        self._turns_left -= 1
        if self._turns_left and most:
            if sys.platform != "win32":
                os.sched_yield()
            asyncio.get_running_loop().call_soon(self._give_a_turn, gathered, most - 1)
        else:
            self._gathered = None
            gathered.set()


def _inputs(request: protocol.ModelInferRequest) -> list[Input]:
    raw = request.raw_input_contents
    if (
        len(request.inputs) > _MAX_INPUTS
        or len(request.outputs) > _MAX_INPUTS
        or len(raw) not in (0, len(request.inputs))
    ):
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
