"""How an operation's arguments become an HTTP request. This is pinned beside the tool's schema."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

JSON = "application/json"
URLENCODED = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

BODY = "body"  # the argument that holds the request's body

Style = Literal["form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject", "json"]


class _Pinned(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Encoding(_Pinned):
    """How a list or an object is written. OpenAPI's `simple` is `form` without `explode`."""

    style: Style = "form"
    explode: bool = True
    members: list[str] = []  # of an exploded object: the names that it may put in the query or form


class Parameter(Encoding):
    argument: str
    name: str
    place: Literal["path", "query", "header"]


class Body(_Pinned):
    kind: Literal["json", "urlencoded", "multipart", "text"]
    media_type: str
    encodings: dict[str, Encoding] = {}  # of a form's fields
    credentials: list[str] = []  # the names that the API would read from a form as a credential


class Endpoint(_Pinned):
    method: str
    path: str  # `{name}` stands for one segment, and `{+name}` for a value that may hold slashes
    parameters: list[Parameter] = []
    body: Body | None = None
    other_paths: list[str] = []  # of the operations that this one's arguments could spell
