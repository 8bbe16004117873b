"""A file of a model on Hugging Face: `hf://owner/name`, with an optional `@revision` and `/folder`."""

from http import HTTPStatus

from textcnn_model.errors import StoreError
from textcnn_model.stores.path import Address

_TIMEOUT_SECONDS = 30


class HubPath(Address):
    def read_bytes(self) -> bytes:
        """Into memory, as a server's file system may be read-only. The library supplies the endpoint and the token."""
        from huggingface_hub import get_session, hf_hub_url
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        _, owner, repository, *file = self.parts
        name, _, revision = repository.partition("@")
        try:
            url = hf_hub_url(f"{owner}/{name}", "/".join(file), revision=revision or None)
            reply = get_session().get(url, headers=build_hf_headers(), follow_redirects=True, timeout=_TIMEOUT_SECONDS)
        except Exception as error:  # Its message may hold a signed address.
            raise StoreError(
                f"Hugging Face did not answer ({type(error).__name__}); check the name and the network"
            ) from None
        if reply.status_code == HTTPStatus.NOT_FOUND:
            raise self.missing()
        if not reply.is_success:
            raise StoreError(
                f"Hugging Face answered {reply.status_code}; check the name and, if it is private, HF_TOKEN"
            )
        return reply.content
