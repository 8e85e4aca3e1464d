"""The JSON documents that the server and a guarded API answer with. See docs/wire.md.

The writer and the reader of a document share its model. A reader ignores members that it does not
know, so that a newer writer can add some.
"""

from collections.abc import Callable
from typing import Annotated, Any, Self, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StrictBool, ValidationError
from pydantic.json_schema import SkipJsonSchema

from sayso.errors import Invalid, explain
from sayso.formats.states import ApprovalState, ProposalStatus
from sayso.formats.strict_json import Object

T = TypeVar("T")

# Among an action's arguments, this names the proposal that they correct.
REVISES = "sayso_revises"
# This parameter of a query holds a tool's arguments as a JSON object.
JSON_ARGUMENTS = "sayso_arguments"
# Among those that a model gives the bridge, this names a finished proposal to be done once more.
REPEAT_AFTER = "sayso_repeat_after"

Omittable: TypeAlias = T | SkipJsonSchema[None]  # a member that is left out when it is None
Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]  # RFC 3339


class Document(BaseModel):
    model_config = ConfigDict(frozen=True)

    @classmethod
    def read(cls, unverified: object) -> Self:
        """Check a parsed JSON value against the model, or raise `Invalid`."""
        try:
            return cls.model_validate(unverified)
        except ValidationError as error:
            raise Invalid(f"The answer is malformed. {explain(error)[0]}.") from None

    def to_json(self) -> Object:
        return self.model_dump(mode="json", exclude_defaults=True)


OnProgress = Callable[[float, float | None, str | None], None]  # done, total and message


class Progress(Document):
    """How far a running call has got, in its upstream's words. It is empty until that says."""

    done: Omittable[float] = None
    total: Omittable[float] = None
    message: Omittable[str] = None


class ExecutionDocument(Document):
    """An execution. Its HTTP status is 202 while the outcome is not known."""

    id: str
    proposal: Omittable[str] = None
    status: ProposalStatus
    result: Any
    # Only a gateway gives these two.
    progress: Omittable[Progress] = None  # it is there for as long as the call is running
    passed: bool = False  # it needed no approval, and nobody gave one


class ProposalForAgent(Document):
    """The members of a proposal that an agent relies on. An API in any language must give them."""

    id: str
    revision: int
    status: ProposalStatus
    authorization_details: list[Object]
    execute_uri: str
    idempotency_key: str = Field(repr=False)
    fingerprint: Omittable[str] = None
    executor: Omittable[str] = None  # when it is left out, the proposer executes
    comment: Omittable[str] = None
    changes_requested: bool = False  # it is denied, and its proposer may still revise it
    corrections: int = 0  # how many requests for changes a later revision has answered
    renews: Omittable[str] = None  # the expired approval that its executor may ask for anew
    refusal: Omittable[str] = None  # why its executor could ask nobody, and withdrew it
    execution: Omittable[ExecutionDocument] = None


class ProposalDocument(ProposalForAgent):
    """A proposal at its current revision."""

    title: str | dict[str, str]
    summary: Object
    terms: Object
    fingerprint: str
    expires_at: Time
    executor: str


class OpenProposals(Document):
    """The ids of open proposals, in order. If there are more, send the last one as `after`."""

    proposals: list[str]
    more: bool


class BackchannelResponse(Document):
    """The answer of /bc-authorize: CIBA §7.3, and what a person needs to find the request."""

    auth_req_id: str = Field(repr=False)
    expires_in: int
    interval: int
    approval_id: str
    approval_uri: str
    binding_code: str
    # Only a local type has these two, since it is the server that writes its revision.
    proposal_id: Omittable[str] = None
    fingerprint: Omittable[str] = None


class TokenResponse(Document):
    """The members of a token response (RFC 6749 §5.1) that an agent relies on."""

    access_token: str = Field(min_length=1, repr=False)
    token_type: str
    expires_in: float
    scope: str = ""
    comment: Omittable[str] = None  # the approvers'


class ClaimVerdict(Document):
    """The answer of /oauth/claim. An active one also carries the token's claims."""

    active: StrictBool
    fingerprint: Omittable[str] = None
    # The voters' passkey assertions, if the API asked. Only `Pinned` says which of them are good.
    votes: Any = None
    # The approval's state, or one of policy, restore, invalid_token and token_expired.
    reason: Omittable[str] = None
    comment: Omittable[str] = None  # the approvers' if it is active, or else of whoever stopped it
    stopped: Omittable[bool] = None
    # A local type that has been used has what its client reported.
    outcome: Omittable[str] = None
    exit_status: Omittable[int] = None


class ApprovalDocument(Document):
    """The answer of /oauth/approval."""

    approval_id: str
    approval_uri: str
    binding_code: Omittable[str] = None  # for its clients, and for its API only with a connection
    fingerprint: str
    state: ApprovalState
    stopped: bool
    decide_by: Omittable[Time] = None  # until it is approved
    valid_until: Omittable[Time] = None  # once it is approved
    expires_at: Time
    votes: int
    votes_needed: int
    method: str
    reason: Omittable[str] = None  # who revoked or stopped it
    comment: Omittable[str] = None
    changes_requested: bool = False  # it is denied, and the approver invites another revision
    execution_id: Omittable[str] = None
    outcome: Omittable[str] = None  # as the client of a local type reported it
    exit_status: Omittable[int] = None
