/** What a flow does once it has asked for a person's approval: polling, and reading refusals. */

import type { Answer } from "./answer.js";
import type { ApiClient } from "./api-client.js";
import type { BackchannelResponse } from "./documents.js";
import { AgentError, isOutage, type Standing } from "./outcome.js";
import { problemName, secondsUntilUnderLimit } from "./problems.js";

const LONG_POLL = 30; // seconds for which the server is asked to hold a poll

// These refuse the caller and not the action, which an earlier call may have executed. They throw
// `AgentError`, because the outcome `refused` promises that the action did not run.
const CALLER_REFUSED = new Set([
  "invalid_client",
  "invalid_dpop_proof",
  "invalid-dpop-proof",
  "insufficient-scope",
  "idempotency-key-reused",
  "sign-in-required",
  "too-many-running",
  "unknown_key", // the server does not know the API's key, as in a rotation that is half done
]);

/** Polls for the token until a person has decided or the time is up, and returns the last answer. */
export async function poll(
  api: ApiClient,
  request: BackchannelResponse,
  until: number,
): Promise<Answer> {
  while (true) {
    const started = api.now();
    const wait = Math.ceil(Math.min(until - started, LONG_POLL));
    let answer: Answer;
    try {
      answer = await api.redeem(request.auth_req_id, wait);
    } catch (error) {
      // An overload or an outage does not end a wait that has time left for another poll.
      if (!isOutage(error)) throw error;
      const delay = Math.max(error.retryAfter ?? request.interval, 1);
      if (until <= api.now() + delay) throw error;
      await api.pause(delay);
      continue;
    }
    if (!isUndecided(answer) || until <= api.now()) return answer;
    // If the server did not hold the poll, keep to its interval (CIBA §10.1).
    const rest = Math.min(started + request.interval, until) - api.now();
    if (rest > 0) await api.pause(rest);
  }
}

export function isUndecided({ code }: Answer): boolean {
  return code === "authorization_pending" || code === "slow_down";
}

export function pending(cause: string, reason?: string): Standing {
  const detail = `${cause} Run this again, with the same key, to go on.`;
  return { status: "pending", detail, ...(reason && { reason }) };
}

/** Returns `pending` if an ask failed only because the limit on prompts is full, or rethrows. */
export function pendingIfOverLimit(error: unknown): Standing {
  const retryAfter = error instanceof AgentError && secondsUntilUnderLimit(error);
  if (!retryAfter) throw error;
  const cause = `Too many prompts, so nobody can be asked for ${retryAfter} seconds.`;
  return { ...pending(cause, "prompt_limit"), retryAfter };
}

export function changesRequested(comment?: string): Standing {
  const detail = "A person asked for changes, and nothing has been done.";
  return { status: "refused", detail, reason: "changes_requested", comment };
}

/** Returns `refused`, or throws `AgentError` if the answer is not a refusal of the action. */
export function refused(answer: Answer): Standing {
  const { code, status, detail, body: problem } = answer;
  const reason = answer.text("reason") || code;
  if (!code || status >= 500 || CALLER_REFUSED.has(code) || CALLER_REFUSED.has(reason)) {
    throw answer.error();
  }
  const comment = answer.text("comment");
  if (problem.changes_requested === true) return { ...changesRequested(comment), problem };
  const isExpired = reason === "expired_token" || reason === "approval-expired";
  return { status: "refused", detail, reason: isExpired ? "expired" : reason, comment, problem };
}

/** Does the same for the API's answer. A proxy's error says nothing of an earlier request. */
export function refusedByApi(answer: Answer): Standing {
  if (/^[a-z]+([_-][a-z]+)*$/.test(problemName(answer.body))) return refused(answer);
  throw new AgentError(answer.detail, { reason: "unexpected", problem: answer.body });
}
