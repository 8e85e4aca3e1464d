/** What a proposer learns of an open proposal that another client asks for and executes. */

import type { ApiClient } from "./api-client.js";
import { pending } from "./asking.js";
import type { Approval, Proposal } from "./documents.js";
import { AgentError, isOutage, type Standing } from "./outcome.js";

const UNASKED =
  "It is proposed, and its executor will ask a person. That waits while the executor is down, " +
  "and while this client is paused or at its limit on prompts.";

/** Returns the error for an `approver` or a `message`, which the executor would never see. */
export function hintsRefused(): AgentError {
  const detail = "This action has an executor, which asks whoever the rule names.";
  return new AgentError(`${detail} Give no approver and no message.`, {
    reason: "invalid-request",
  });
}

/** Returns where the proposal stands, going by its approval at the server. */
export async function standing(api: ApiClient, proposal: Proposal): Promise<Standing> {
  // An API need not give a fingerprint, and then there is nothing to look up.
  if (!proposal.fingerprint) return pending("It is proposed, and its executor will ask a person.");
  let approval: Approval | undefined;
  try {
    approval = await api.approval(proposal.fingerprint);
  } catch (error) {
    if (!isOutage(error)) throw error;
    return pending("It is proposed, and the authorization server does not answer.");
  }
  if (!approval || approval.approval_id === proposal.renews) return pending(UNASKED, "unasked");
  if (approval.state === "expired") {
    return { status: "refused", detail: "The approval has expired.", reason: "expired" };
  }
  const link = { approvalUri: approval.approval_uri, bindingCode: approval.binding_code };
  if (approval.state === "pending") return { ...pending("A person has been asked."), ...link };
  return { ...pending("It is decided, and its executor goes on.", "decided"), ...link };
}
