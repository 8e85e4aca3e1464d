/** What a model is told. tests/agents/outcomes.json holds these words to the Python agent's. */

import { REVISES } from "./documents.js";
import { isObject, type JsonObject } from "./json.js";
import type { AgentError, Standing } from "./outcome.js";
import { secondsUntilUnderLimit, withoutAdvice } from "./problems.js";
import * as relaying from "./relaying.js";

const NO_OTHER_WAY = "Do not try another way.";

// After these refusals, a call with other arguments could succeed. Every other refusal is final.
const CORRECTABLE = new Set<string | undefined>([
  "invalid-request",
  "amount-over-limit",
  "action-refused",
  "not-found",
  "request-too-large",
  "nothing-changed",
  "cannot-revise",
]);

const WHY_EXECUTOR_WAITS = {
  unasked:
    "Nobody has been asked yet, and nothing has been done. The executor, which is the program " +
    "that asks a person, has not taken this up. It may be down or disabled, or this caller may " +
    "be paused or at its limit on prompts. Tell the user that.",
  decided:
    "A person has decided, and nothing has been done yet. The executor, which is the program " +
    "that carries it out, may be down. If this lasts, tell the user.",
};

export function outcomeInWords(outcome: Standing): string {
  switch (outcome.status) {
    case "done":
      return done(outcome);
    case "pending":
      return pending(outcome);
    case "unconfirmed":
      return unconfirmed(outcome);
    case "refused":
      return refused(outcome);
  }
}

export function errorInWords(error: AgentError): string {
  if (CORRECTABLE.has(error.reason)) return correction(error.message, error.problem);
  if (error.reason === "upstream-failed") return `Wait. ${error.message}`;
  const detail = withoutAdvice(error.message, error.problem);
  const seconds = secondsUntilUnderLimit(error);
  if (seconds) return `Wait. ${detail} Repeat the same call in ${seconds} seconds. ${NO_OTHER_WAY}`;
  return `Stop. ${detail} Do not work around it. Tell the user.`;
}

/** Labels a value and writes it as JSON, so that other people's words cannot pass for ours. */
export function quoted(label: string, value: unknown): string {
  return value === undefined || value === null ? "" : ` ${label}: ${relaying.asText(value)}`;
}

function done(outcome: Standing): string {
  const rest = comment(outcome) + quoted("Result", outcome.result);
  if (relaying.isError(outcome.result)) return `Stop. It was called, and the tool failed.${rest}`;
  if (outcome.isRepeat && outcome.reason !== "compensated") {
    const how = outcome.reason === "passed" ? "carried out" : "approved and executed";
    return `Done. It was ${how} earlier, and this call did nothing new.${rest}`;
  }
  return `Done. ${outcome.detail}${rest}`;
}

function pending(outcome: Standing): string {
  const { reason, detail, retryAfter, bindingCode, approvalUri } = outcome;
  if (reason === "running" || reason === "too-many-running") {
    return `Wait. ${detail}${comment(outcome)} ${NO_OTHER_WAY}`;
  }
  if (reason === "unasked" || reason === "decided") {
    return `Wait. ${WHY_EXECUTOR_WAITS[reason]} ${NO_OTHER_WAY}`;
  }
  if (retryAfter) {
    return (
      "Wait. Too many approvals were asked for at once, and nothing has been done yet. " +
      `A person can be asked in ${retryAfter} seconds. ${NO_OTHER_WAY}`
    );
  }
  const link = approvalUri
    ? ` Tell the user the code ${bindingCode} and the link ${approvalUri}`
    : "";
  return `Wait. A person must approve this, and nothing has been done yet. ${NO_OTHER_WAY}${link}`;
}

function unconfirmed(outcome: Standing): string {
  const checked = outcome.reason === "passed" ? "" : ", and it is being checked";
  return (
    `Stop. This may or may not have happened${checked}.${comment(outcome)}${cause(outcome)} ` +
    "Do not do it again in any form. Tell the user."
  );
}

function refused(outcome: Standing): string {
  const { reason, problem = {} } = outcome;
  if (CORRECTABLE.has(reason)) return correction(outcome.detail, problem);
  if (reason === "changes_requested") {
    return (
      `Correct the request. ${outcome.detail}${comment(outcome)} Call the same tool again with ` +
      `all its arguments, corrected, and add ${REVISES}: "${outcome.proposalId}". ` +
      "If you cannot make the change, tell the user."
    );
  }
  const detail =
    reason === "expired"
      ? "The time for this request ran out, and nothing has been done."
      : withoutAdvice(outcome.detail, problem);
  const hasSomeoneSaidNo = reason !== "expired" && reason !== "failed";
  const ending = hasSomeoneSaidNo
    ? "Do not retry or work around it. Tell the user."
    : "Tell the user, and try again only if they ask.";
  return `Stop. ${detail}${comment(outcome)}${cause(outcome)} ${ending}`;
}

function correction(detail: string, { errors, limit, remaining }: JsonObject): string {
  const hints = { errors, limit, remaining };
  const hasHints = Object.values(hints).some((hint) => hint !== undefined);
  const details = hasHints ? quoted("Details", hints) : "";
  return `Correct the request. This call did nothing. ${detail}${details}`;
}

function comment(outcome: Standing): string {
  if (outcome.status === "refused" && !outcome.executionId) {
    return quoted("The approver's comment", outcome.comment);
  }
  // "Make it 20" beside an approval of 40 must not read as if 20 had been ordered.
  return quoted("The approver's comment, which did not change the action", outcome.comment);
}

function cause({ result }: Standing): string {
  return isObject(result) ? quoted("Cause", result.detail) : "";
}
