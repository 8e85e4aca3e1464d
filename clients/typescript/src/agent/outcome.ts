/** What an agent's caller gets back. None of it holds a key, a token or a signed revision. */

import type { JsonObject } from "./json.js";
import { errorInWords, outcomeInWords } from "./words.js";

/** A tool or an action of the API, with what a model needs in order to call it. */
export interface Offer {
  name: string;
  description: string;
  /** The JSON Schema of its arguments. */
  schema: JsonObject;
  risk: string;
  /** If true, use `Agent.run`. If false, use `Agent.call`. */
  needsApproval: boolean;
  /** A gateway passes it on, so `risk` does not say what it does. */
  isRelayed: boolean;
  /** A gateway carries out some of its calls with no approval. */
  mayPass: boolean;
}

/** An outcome's data, which the steps of a flow build up. */
export interface Standing {
  /**
   * - `pending`: a person has not decided. Show them `approvalUri` and `bindingCode`.
   *   With `retryAfter`, nobody has been asked yet: run it again after that many seconds.
   *   With the reason `running`, a gateway has sent it, and it has not ended: wait again.
   *   With `unasked` or `decided`, it waits for the action's executor to ask, or to act.
   * - `done`: it was executed, once. See `result`. With the reason `passed`, it needed no approval.
   * - `refused`: it was not executed. `reason` says why. After `changes_requested`, run the
   *   corrected arguments with a new key and `revises: proposalId`.
   * - `unconfirmed`: it may have been executed. Run it again with the same key, never a new one.
   */
  readonly status: "pending" | "done" | "refused" | "unconfirmed";
  readonly detail: string;
  readonly reason?: string;
  readonly proposalId?: string;
  /** The fingerprint of the proposal's current revision. */
  readonly fingerprint?: string;
  readonly approvalUri?: string;
  readonly bindingCode?: string;
  readonly executionId?: string;
  readonly result?: unknown;
  /** An earlier call executed it, and this one did nothing. */
  readonly isRepeat?: boolean;
  /** What was written with the decision. A comment never changes what is executed. */
  readonly comment?: string;
  /** The refusal as it was sent. */
  readonly problem?: JsonObject;
  readonly retryAfter?: number;
}

/** How far `run` got. */
export interface Outcome extends Standing {
  readonly isRepeat: boolean;
  /** Returns a few sentences for a model. They begin with Done, Wait, Correct or Stop. */
  forModel(): string;
}

/** The method is not enumerable, so an outcome can be cloned and compared as plain data. */
export function toOutcome(standing: Standing): Outcome {
  const outcome = {
    ...standing,
    isRepeat: standing.isRepeat ?? false,
    forModel: () => outcomeInWords(standing),
  };
  return Object.defineProperty(outcome, "forModel", { enumerable: false });
}

/** A server could not be reached, or refused something other than the action itself. */
export class AgentError extends Error {
  override readonly name = "AgentError";
  readonly reason: string;
  /** The refusal as it was sent, or an empty object. */
  readonly problem: JsonObject;
  readonly retryAfter?: number;

  constructor(
    detail: string,
    facts: { reason: string; problem?: JsonObject; retryAfter?: number },
  ) {
    super(detail);
    this.reason = facts.reason;
    this.problem = facts.problem ?? {};
    this.retryAfter = facts.retryAfter;
  }

  /** Returns a few sentences for a model. They begin with Wait, Correct or Stop. */
  forModel(): string {
    return errorInWords(this);
  }
}

/** Returns whether an error says that a server gave no answer, or was too busy to give one. */
export function isOutage(error: unknown): error is AgentError & { reason: "unavailable" } {
  return error instanceof AgentError && error.reason === "unavailable";
}
