"""The members of an API's metadata (RFC 9728) that an agent relies on. See docs/wire.md."""

from pydantic import Field, StrictBool

from sayso.formats.documents import Document
from sayso.formats.strict_json import Object


class Declaration(Document):
    description: str = ""
    arguments_schema: Object = Field(default={}, alias="schema")  # pydantic has a `schema`
    risk: str = "high_impact"
    scope: str | None = None
    relayed: StrictBool = False
    may_pass: StrictBool = False


class ActionDeclaration(Declaration):
    proposals_uri: str
    executions_uri: str | None = None
    executor: str | None = None
    queue_uri: str | None = None

    @property
    def says_who_executes(self) -> bool:
        """Whether `executor` was given, even as null. A guard of 0.1.0 leaves it out."""
        return "executor" in self.model_fields_set


class ToolDeclaration(Declaration):
    method: str
    uri: str
    calls_uri: str | None = None
    needs_json: list[str] = []


class Metadata(Document):
    resource: str
    sayso_contact: str | None = None
    sayso_actions: dict[str, ActionDeclaration] = {}
    sayso_tools: dict[str, ToolDeclaration] = {}
